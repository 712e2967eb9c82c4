//! A table's delimiter and the names of its columns.

use std::collections::HashSet;

/// In the order in which a tie is settled.
const DELIMITERS: [u8; 4] = *b",\t;|";
/// Enough to tell a delimiter from a character that a few values hold.
const SAMPLE_ROWS: usize = 20;

/// The delimiter that splits the first rows of `head` most evenly, and a warning if another does
/// as well. `usual` is what the file's name suggests, and `width` the number of columns if the
/// user has named them.
pub fn delimiter(
    head: &[u8],
    usual: u8,
    width: Option<usize>,
    has_quotes: bool,
) -> (u8, Option<String>) {
    let fit = |&delimiter: &u8| {
        let mut builder = super::parser(delimiter, has_quotes).from_reader(head);
        let rows = builder.byte_records().map_while(Result::ok).take(SAMPLE_ROWS);
        let widths: Vec<usize> = rows.map(|row| row.len()).collect();
        let width = width.or(widths.first().copied()).filter(|&width| width > 1)?;
        Some((widths.iter().filter(|&&found| found == width).count(), width))
    };
    let best = DELIMITERS.into_iter().rev().chain([usual]).max_by_key(fit).unwrap_or(usual);
    let even_rows = |delimiter: u8| fit(&delimiter).map(|(rows, _)| rows);
    let most = even_rows(best);
    let does_as_well = |delimiter: u8| most.is_some() && even_rows(delimiter) == most;
    // Values often hold commas, and a file that is called TSV has no tabs by chance.
    if usual == b'\t' && does_as_well(usual) {
        return (usual, None);
    }
    let rival = DELIMITERS.into_iter().find(|&other| other != best && does_as_well(other));
    let doubt = rival.map(|rival| {
        let [best, rival] = [best, rival].map(|delimiter| match delimiter {
            b'\t' => "tab".to_owned(),
            _ => format!("'{}'", char::from(delimiter)),
        });
        format!(
            "both {best} and {rival} split its first rows evenly, and {best} is taken; say which \
             is right, such as with --delimiter {rival}"
        )
    });
    (best, doubt)
}

/// `names` with `_2`, `_3` and so on after those that repeat, so that no value is lost.
pub fn distinct(names: Vec<String>) -> Vec<String> {
    let (given, mut used): (HashSet<_>, _) = (names.iter().cloned().collect(), HashSet::new());
    let mut counts = std::collections::HashMap::new();
    let rename = |name: String| {
        let (count, mut candidate) = (counts.entry(name.clone()).or_insert(1), name.clone());
        while (candidate != name && given.contains(&candidate)) || !used.insert(candidate.clone()) {
            *count += 1;
            candidate = format!("{name}_{count}");
        }
        candidate
    };
    names.into_iter().map(rename).collect()
}

/// A warning, if the first row does not look like names.
pub fn doubt(names: &[String]) -> Option<String> {
    let is_value = |name: &&String| {
        name.contains(|c: char| c.is_ascii_digit()) && !name.contains(char::is_alphabetic)
    };
    if let Some(value) = names.iter().find(is_value) {
        return Some(format!(
            "its first row, which holds `{value}`, is taken for the column names; if it is data, \
             name the columns with --names"
        ));
    }
    if names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' ')) {
        return Some("a space follows each delimiter, and is kept in names and values".to_owned());
    }
    let has_gap = names.windows(2).skip(1).any(|pair| pair[0].is_empty() && !pair[1].is_empty());
    let is_title = has_gap
        || (names.len() > 1 && names[1..].iter().all(String::is_empty))
        || names.first().is_some_and(|name| name.starts_with("# "));
    is_title.then(|| {
        format!(
            "its first row, which begins `{}`, is taken for the column names; if it is a title, pass over it \
             with --skip-lines",
            names[0]
        )
    })
}
