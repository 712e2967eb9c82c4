//! The process behind a request, as far as `/proc` tells.

/// A thread's id. It is 0 for one in a PID namespace that this process cannot see into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caller(pub u32);

impl Caller {
    /// The id that all threads of its process share.
    pub fn process(self) -> Option<u32> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
    }

    /// Whether a signal is ending it. The kernel closes a dying process's files just as the
    /// process would have, so this is the only way to tell the two apart. It blocks while the
    /// process is in `exec`.
    pub fn is_being_killed(self) -> bool {
        /// Counted from the field after the command's name; see proc_pid_stat(5).
        const FLAGS: usize = 6;
        const EXIT_CODE: usize = 49;
        const PF_EXITING: u64 = 4;
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap_or_default();
        let fields = stat.rsplit_once(')').unwrap_or_default().1;
        let field =
            |at| fields.split_whitespace().nth(at).and_then(|text| text.parse::<u64>().ok());
        field(FLAGS).is_some_and(|flags| flags & PF_EXITING != 0)
            && field(EXIT_CODE).is_some_and(|code| libc::WIFSIGNALED(code as i32))
    }
}
