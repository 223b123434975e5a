//! What goes to standard error: notices, and a status line for slow calls. DuckDB's C API has no hook for either.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use crate::store::Control;
use crate::text::printable;

const QUIET_START: Duration = Duration::from_secs(2);
const REDRAW: Duration = Duration::from_millis(250);
const BAR_WIDTH: usize = 12;
const LINE_WIDTH: usize = 79;
const ERASE_LINE: &str = "\r\x1b[K";

pub(super) struct Progress {
    function: &'static str,
    started: Instant,
    drawn: Option<Instant>,
}

impl Progress {
    pub fn new(function: &'static str) -> Self {
        Self {
            function,
            started: Instant::now(),
            drawn: None,
        }
    }

    pub fn update(&mut self, control: &Control) {
        let elapsed = self.started.elapsed();
        let is_due =
            elapsed >= QUIET_START && self.drawn.is_none_or(|drawn| drawn.elapsed() >= REDRAW);
        if is_due && std::io::stderr().is_terminal() {
            self.drawn = Some(Instant::now());
            let (stage, mebibytes) = (control.stage(), control.bytes_read() >> 20);
            let line = format!(
                "{} {}: {stage}, {mebibytes} MiB read, {} s",
                bar(control.share_done(), elapsed),
                self.function,
                elapsed.as_secs()
            );
            // A line that wraps cannot be drawn over.
            show(&format!("{:.LINE_WIDTH$}\r", printable(&line)));
        }
    }

    pub fn erase(&mut self) {
        if self.drawn.take().is_some() {
            show("");
        }
    }
}

/// It fills as the work is done. If the work's length is unknown, one mark runs along it.
fn bar(share_done: Option<f64>, elapsed: Duration) -> String {
    let marks = match share_done {
        Some(share) => "#".repeat((share * BAR_WIDTH as f64) as usize),
        None => {
            let redraws = (elapsed.as_millis() / REDRAW.as_millis()) as usize;
            "-".repeat(redraws % BAR_WIDTH) + "#"
        }
    };
    format!("[{marks:-<BAR_WIDTH$}]")
}

fn show(line: &str) {
    // A closed terminal must not fail the query.
    let _ = write!(std::io::stderr(), "{ERASE_LINE}{line}");
}

/// For what the user must learn, and no result or error can carry.
pub(super) fn notice(text: &str) {
    let _ = writeln!(std::io::stderr(), "rocklake_doctor: {}", printable(text));
}
