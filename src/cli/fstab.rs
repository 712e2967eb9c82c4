//! Being called by `mount`, for a line of `/etc/fstab`: `SOURCE DIR [-sfnv] [-o OPTIONS]`.

use std::ffi::OsString;
use std::path::Path;

/// What fstab and `mount` say for their own sake, or what every mount here does anyway.
const NOT_OURS: &[&str] = &[
    "defaults", "rw", "auto", "noauto", "user", "users", "nouser", "nofail", "_netdev", "dev",
    "nodev", "suid", "nosuid", "exec", "noexec", "atime", "noatime", "relatime", "comment",
];

/// Turns a mount helper's arguments into those of `recordfs mount`, and leaves any others alone.
/// For the type `recordfs`, the program is called as `mount.recordfs`; for `fuse.recordfs`, by its
/// own name and with no command.
pub fn translate(args: Vec<OsString>, is_command: impl Fn(&OsString) -> bool) -> Vec<OsString> {
    let [program, source, directory, rest @ ..] = &args[..] else { return args };
    let is_helper = Path::new(program)
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"mount."));
    if !is_helper && (rest.first().is_none_or(|flag| flag != "-o") || is_command(source)) {
        return args;
    }
    let is_fake = |flag: &OsString| {
        flag.to_str().is_some_and(|flag| flag.starts_with('-') && flag.contains('f'))
    };
    if rest.iter().any(is_fake) {
        // `mount -f` asks for everything but the mount.
        std::process::exit(0);
    }
    let lists =
        rest.windows(2).filter(|pair| pair[0] == "-o").map(|pair| pair[1].to_string_lossy());
    let mut translated: Vec<OsString> = vec!["recordfs".into(), "mount".into()];
    for option in lists.collect::<Vec<_>>().iter().flat_map(|list| list.split(',')) {
        let (key, value) = option.split_at(option.find('=').unwrap_or(option.len()));
        if !(key.is_empty() || key.starts_with("x-") || NOT_OURS.contains(&key)) {
            translated.push(format!("--{}{value}", key.replace('_', "-")).into());
        }
    }
    translated.extend(["--".into(), source.clone(), directory.clone()]);
    translated
}
