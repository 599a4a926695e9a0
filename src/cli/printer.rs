//! All output. Results go to standard output and messages to standard error, with colour only on a terminal.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use annotate_snippets::Renderer;
use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};

use super::exit::Exit;
use super::log::{JsonLog, Level, LogFormat};
use super::progress::Progress;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::model::Summary;
use crate::report::{is_unprintable, printable};
use crate::run::{Options, Watch};

const NOTE: Style = AnsiColor::Yellow.on_default().bold();
const STREAM_BYTES: usize = 64 << 10;

fn cannot_write(error: io::Error) -> Error {
    Error::input(format!("cannot write to standard output: {error}"))
}

/// Standard output, which notices when its reader has left.
struct Pipe {
    is_closed: bool,
}

impl Pipe {
    fn watch<T>(&mut self, written: io::Result<T>) -> io::Result<T> {
        written.inspect_err(|error| self.is_closed |= error.kind() == ErrorKind::BrokenPipe)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.watch(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.watch(io::stdout().flush())
    }
}

#[derive(Clone)]
pub struct Printer {
    progress: Arc<Progress>,
    /// If there is one, it takes the messages and the progress.
    log: Option<Arc<JsonLog>>,
}

impl Printer {
    pub fn new(format: LogFormat) -> Self {
        Self { progress: Arc::default(), log: (format == LogFormat::Json).then(Arc::default) }
    }

    /// Shows a run's progress, until anything is printed.
    pub fn watch(&self) -> Arc<dyn Watch> {
        match &self.log {
            Some(log) => log.clone(),
            None => self.progress.clone(),
        }
    }

    /// The log's next lines are about this job file.
    pub fn turn_to_file(&self, job: &Path) {
        self.log.iter().for_each(|log| log.set_subject(json!({ "file": job.to_string_lossy() })));
    }

    /// The log's next lines are about this run. A person has the progress bar instead.
    pub fn run_started(&self, job: &Job, options: &Options) {
        if let Some(log) = &self.log {
            log.set_subject(json!({ "job": job.name, "period": options.label() }));
            log.write(Level::Info, "run started", Value::Null);
        }
    }

    /// For the log alone: a person has the summary.
    pub fn run_ended(&self, how: &str, summary: &Summary) {
        let Summary { run, status, path, duration_ms, .. } = summary;
        let breaks: u64 = summary.checks.values().map(|check| check.breaks).sum();
        let fields =
            json!({ "run": run, "status": status, "breaks": breaks, "duration_ms": duration_ms, "path": path });
        self.log.iter().for_each(|log| log.write(Level::Info, how, fields.clone()));
    }

    /// A result for a person. It may be styled.
    pub fn text(&self, text: &str) -> Result<()> {
        self.result(anstream::stdout(), text)
    }

    /// A result for a program, byte for byte.
    pub fn json(&self, json: serde_json::Result<String>) -> Result<()> {
        self.result(io::stdout(), &json.map_err(Error::internal)?)
    }

    /// A result that is written as it comes. If its reader leaves, as `head` does, `write` has nothing more to tell.
    pub fn stream<T: Default>(&self, write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
        let mut out = BufWriter::with_capacity(STREAM_BYTES, Pipe { is_closed: false });
        let written = write(&mut out).and_then(|result| out.flush().map(|()| result).map_err(cannot_write));
        if out.get_ref().is_closed { Ok(T::default()) } else { written }
    }

    /// A committed run's exit code tells its verdict, even if that could not be printed.
    pub fn after_commit(&self, printed: Result<()>) {
        if let Err(error) = printed {
            self.error(&error);
        }
    }

    /// What a server is doing.
    #[cfg(feature = "cluster")]
    pub fn progress(&self, text: &str) {
        match &self.log {
            Some(log) => log.write(Level::Info, text, Value::Null),
            None => self.message(&printable(text)),
        }
    }

    pub fn note(&self, note: &str) {
        self.remark(Level::Warning, "note", note);
    }

    /// Something went as it should.
    pub fn info(&self, text: &str) {
        self.remark(Level::Info, "note", text);
    }

    /// Something failed, though the command goes on.
    pub fn warn(&self, text: &str) {
        self.remark(Level::Warning, "warning", text);
    }

    fn remark(&self, level: Level, label: &str, text: &str) {
        match &self.log {
            Some(log) => log.write(level, text, Value::Null),
            None => self.message(&format!("{NOTE}{label}{NOTE:#}: {}", printable(text))),
        }
    }

    /// Prints `error`, and gives the exit that it calls for.
    pub fn error(&self, error: &Error) -> Exit {
        let exit = Exit::from(error.fault());
        if let Some(log) = &self.log {
            let text = error.to_string();
            log.write(Level::Error, text.trim_prefix("error: "), json!({ "exit": exit as u8 }));
            return exit;
        }
        // The renderer has dealt with the ASCII controls in what it quotes, and those that remain are its own.
        let text = error.render(&Renderer::styled());
        self.message(&text.replace(|c: char| !c.is_ascii() && is_unprintable(c), "\u{fffd}"));
        exit
    }

    fn result(&self, mut stream: impl Write, text: &str) -> Result<()> {
        self.progress.clear();
        match stream.write_all(format!("{text}\n").as_bytes()).and_then(|()| stream.flush()) {
            // A reader such as `head` closes the pipe once it has seen enough.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(cannot_write(error)),
            _ => Ok(()),
        }
    }

    fn message(&self, text: &str) {
        self.progress.clear();
        // There is nowhere left to say that this failed.
        let _ = writeln!(anstream::stderr(), "{text}");
    }
}
