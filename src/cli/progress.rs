//! A progress bar on the terminal, for commands that take long.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(250);

/// A bar of `total` bytes, which is hidden unless standard error is a terminal.
pub fn bar(label: &str, total: u64) -> ProgressBar {
    let template = "{prefix} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta} left";
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total).with_style(style).with_prefix(label.to_owned())
}

/// Runs `work`, drawing `done()` bytes of `total` meanwhile if standard error is a terminal.
pub async fn show<T>(
    label: &str,
    total: u64,
    done: impl Fn() -> u64,
    work: impl Future<Output = T>,
) -> T {
    let bar = bar(label, total);
    let draw = async {
        loop {
            tokio::time::sleep(REDRAW).await;
            bar.set_position(done());
        }
    };
    let result = tokio::select! {
        result = work => result,
        result = draw, if !bar.is_hidden() => result,
    };
    bar.finish_and_clear();
    result
}
