//! The one error type. It says whose fault it is, and names the place, the cause and the cure.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::credentials::starred;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an error is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The job or the command line is wrong; a retry will not help.
    Job,
    /// An input is missing, unreadable or changed, or storage failed.
    Input,
    /// A bug in tieout.
    Internal,
    /// A cell does not fit what the first rows of its column showed. The run starts again and surveys all rows.
    Surprise,
}

/// A small file that a person wrote, kept so that errors can quote it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Document {
    pub name: String,
    pub text: String,
}

/// A stretch of a document.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub document: Arc<Document>,
    pub bytes: Range<usize>,
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{:?}", self.document.name, self.bytes)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Finding {
    cause: String,
    place: Option<Place>,
    cure: Option<String>,
    /// The cause is known to quote no value of the data.
    is_shareable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    fault: Fault,
    findings: Vec<Finding>,
}

impl Error {
    pub fn new(fault: Fault, cause: impl fmt::Display) -> Self {
        Self {
            fault,
            findings: vec![Finding { cause: cause.to_string(), place: None, cure: None, is_shareable: false }],
        }
    }

    pub fn job(cause: impl fmt::Display) -> Self {
        Self::new(Fault::Job, cause)
    }

    pub fn input(cause: impl fmt::Display) -> Self {
        Self::new(Fault::Input, cause)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Fault::Internal, cause).help("this is a bug in tieout; please report it with the job file")
    }

    pub fn fault(&self) -> Fault {
        self.fault
    }

    /// What went wrong, without the quotations and the cures.
    pub fn causes(&self) -> impl Iterator<Item = String> {
        self.findings.iter().map(|finding| starred(&finding.cause))
    }

    /// Declares that the cause quotes no value of the data, so that an alert may contain it.
    pub fn shareable(mut self) -> Self {
        self.findings.iter_mut().for_each(|finding| finding.is_shareable = true);
        self
    }

    /// Like [`Self::causes`], for a third party. A cause that may quote the data is replaced by its kind and location.
    pub fn shareable_causes(&self) -> impl Iterator<Item = String> {
        let kind = match self.fault {
            Fault::Job => "the job or the command does not fit its inputs",
            Fault::Input => "an input cannot be read",
            Fault::Internal | Fault::Surprise => "tieout has a bug",
        };
        self.findings.iter().map(move |finding| {
            let location = finding.place.as_ref().map(|Place { document, bytes }| {
                let line_index = document.text.bytes().take(bytes.start).filter(|byte| *byte == b'\n').count();
                format!(" at line {} of {}", line_index + 1, document.name)
            });
            match finding.is_shareable {
                true => starred(&finding.cause),
                false => format!("{kind}{}; the run's log has the error", location.unwrap_or_default()),
            }
        })
    }

    /// The same error as someone else's fault.
    pub fn blame(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    /// Points at `place`, unless the error already points somewhere more precise.
    pub fn at(mut self, place: &Place) -> Self {
        for finding in &mut self.findings {
            finding.place.get_or_insert_with(|| place.clone());
        }
        self
    }

    /// Adds a cure, unless the error already has one.
    pub fn help(mut self, cure: impl fmt::Display) -> Self {
        for finding in &mut self.findings {
            finding.cure.get_or_insert_with(|| cure.to_string());
        }
        self
    }

    /// Puts `context`, such as a file's name, before the cause.
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        for finding in &mut self.findings {
            finding.cause = format!("{context}: {}", finding.cause);
        }
        self
    }

    /// For a document that nobody has seen: quotes none of it, and puts what `origin` makes of a place before the cause.
    pub fn unplaced(mut self, origin: impl Fn(&Place) -> Option<String>) -> Self {
        for finding in &mut self.findings {
            if let Some(origin) = finding.place.take().as_ref().and_then(&origin) {
                finding.cause = format!("{origin}: {}", finding.cause);
            }
        }
        self.findings.dedup_by(|a, b| a.cause == b.cause);
        self
    }

    /// Puts `cause` in the place of one that may quote a masked value.
    pub fn reworded(mut self, cause: impl fmt::Display) -> Self {
        self.findings.iter_mut().for_each(|finding| finding.cause = cause.to_string());
        self
    }

    /// Puts `cure` in the place of one that does not apply here.
    pub fn recured(mut self, cure: impl fmt::Display) -> Self {
        self.findings.iter_mut().for_each(|finding| finding.cure = Some(cure.to_string()));
        self
    }

    /// Cures an unknown name with the nearest known one or, when none is near, with the choices.
    pub fn suggest<'a>(self, unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const MOST_LISTED: usize = 30;
        let known: Vec<&str> = known.into_iter().collect();
        let likeness = |name: &str| strsim::jaro_winkler(&unknown.to_lowercase(), &name.to_lowercase());
        match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(nearest) if likeness(nearest) >= 0.8 => self.help(format!("did you mean `{nearest}`?")),
            Some(_) => {
                let listed = known[..known.len().min(MOST_LISTED)].join("`, `");
                let more = if known.len() > MOST_LISTED { " and more" } else { "" };
                self.help(format!("the choices are `{listed}`{more}"))
            }
            None => self,
        }
    }

    pub fn render(&self, renderer: &Renderer) -> String {
        let render = |finding: &Finding| {
            let mut group = Group::with_title(Level::ERROR.primary_title(starred(&finding.cause)));
            if let Some(Place { document, bytes }) = &finding.place {
                let snippet = Snippet::source(starred(&document.text)).path(&document.name);
                group = group.element(snippet.annotation(AnnotationKind::Primary.span(bytes.clone())));
            }
            let cure = finding.cure.iter().map(|cure| Group::with_title(Level::HELP.primary_title(starred(cure))));
            let groups: Vec<_> = [group].into_iter().chain(cure).collect();
            // Groups that are rendered together get a margin between them, which only a quotation needs.
            let together = if finding.place.is_some() { groups.len() } else { 1 };
            groups.chunks(together).map(|groups| renderer.render(groups)).collect::<Vec<_>>().join("\n")
        };
        self.findings.iter().map(render).collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl std::error::Error for Error {}

/// Collects errors, so that a person learns of all their mistakes at once.
#[derive(Debug, Default)]
pub struct Mistakes(Vec<Error>);

impl Mistakes {
    pub fn add(&mut self, error: Error) {
        self.0.push(error);
    }

    /// The value, or `None` with the error noted.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One error that holds them all, in the order of the job file. A wrong job outranks a missing input, because
    /// only the latter is worth a retry.
    pub fn finish(self) -> Result<()> {
        let Some(fault) = self.0.iter().map(Error::fault).min_by_key(|fault| *fault != Fault::Job) else {
            return Ok(());
        };
        let mut findings: Vec<Finding> = self.0.into_iter().flat_map(|error| error.findings).collect();
        let start = |finding: &Finding| finding.place.as_ref().map(|place| place.bytes.start);
        findings.sort_by_key(start);
        findings.dedup_by(|a, b| a.cause == b.cause && start(a) == start(b));
        Err(Error { fault, findings })
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        match causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            Some(ours) => ours.clone(),
            None => Self::internal(error),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
