//! Checks an Application's sources, so that users' URLs, revisions and paths are safe to hand to `git` and `helm`.

use super::{Application, ApplicationSpec, Commit, Source, UnknownFields, refuse_unknown_fields};
use crate::{
    Problem, Reason,
    base::{
        kinds,
        url::{Address, is_same_repository},
    },
};

/// Between the revisions of several sources.
pub const REVISION_SEPARATOR: &str = ",";

const MAX_SOURCES: usize = 20;

/// The commits among the parts of a `revision`, which has one part for each of `sources`.
pub fn commits(sources: &[Source], revision: &str) -> Vec<Commit> {
    let in_git = sources.iter().zip(revision.split(REVISION_SEPARATOR)).filter(|(source, _)| !source.is_chart());
    in_git.map(|(source, commit)| Commit::new(&source.repo_url, source.revision(), commit)).collect()
}

impl ApplicationSpec {
    pub(crate) fn validate_sources(&self) -> Result<(), Problem> {
        let invalid = |message: String| Err(Reason::InvalidSpec.because(message));
        if self.sources.is_empty() {
            return self.source.validate("spec.source");
        }
        if self.source != Source::default() {
            return invalid("spec has both source and sources; keep one".into());
        }
        if self.sources.len() > MAX_SOURCES {
            return invalid(format!("spec.sources has more than the limit of {MAX_SOURCES}"));
        }
        for (index, source) in self.sources.iter().enumerate() {
            source.validate(&format!("spec.sources[{index}]"))?;
            if !source.r#ref.is_empty() && self.sources[..index].iter().any(|it| it.r#ref == source.r#ref) {
                return invalid(format!("spec.sources has the ref {:?} twice", source.r#ref));
            }
        }
        Ok(())
    }

    /// Each source with its part of a `revision`.
    pub fn revisions<'a>(&'a self, revision: &'a str) -> impl Iterator<Item = (&'a Source, &'a str)> {
        self.sources().iter().zip(revision.split(REVISION_SEPARATOR))
    }
}

impl Application {
    /// Each source, with the commit or version that the cluster was last compared with.
    pub fn compared(&self) -> impl Iterator<Item = (&Source, &str)> {
        self.spec.revisions(self.status.as_ref().map_or("", |status| &status.sync.revision))
    }
}

/// As in Argo CD, options that say nothing, such as `directory: {recurse: false}`, choose no tool.
pub(crate) fn given<T: Default + PartialEq>(options: &Option<T>) -> Option<&T> {
    options.as_ref().filter(|it| **it != T::default())
}

impl Source {
    /// `field` is where it stands in the spec.
    pub fn validate(&self, field: &str) -> Result<(), Problem> {
        let invalid = |message: &str| Err(Reason::InvalidSpec.because(format!("{field}{message}")));
        self.refuse_unknown_fields(field)?;
        if self.repo_url.is_empty() {
            return invalid(".repoURL is missing");
        }
        // A space would also hide the rest of a password from `without_credentials`.
        if self.repo_url.starts_with('-') || self.repo_url.contains(|c: char| c.is_control() || c.is_whitespace()) {
            return invalid(".repoURL is not a repository URL; write a space in one as %20");
        }
        if Address::of(&self.repo_url).climbs() {
            return invalid(".repoURL may not have . or .. in its path");
        }
        if [given(&self.helm).is_some(), given(&self.kustomize).is_some(), given(&self.directory).is_some()]
            .iter()
            .filter(|it| **it)
            .count()
            > 1
        {
            return invalid(" has more than one of helm, kustomize and directory; keep one");
        }
        let is_plain = |name: &str, more: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c));
        if !is_plain(&self.r#ref, "-_") {
            return invalid(".ref may hold only letters, digits, - and _");
        }
        if !is_plain(&self.chart, "-_./") || self.chart.starts_with(['-', '.', '/']) || self.chart.contains("..") {
            return invalid(".chart is not the name of a chart");
        }
        if self.helm.as_ref().is_some_and(|helm| !["", "v3", "3", "v4", "4"].contains(&helm.version.as_str())) {
            return invalid(".helm.version is not supported; use v3 or v4");
        }
        let directory = self.directory().map_err(|why| Reason::InvalidSpec.because(format!("{field}.path {why}")))?;
        let revision = self.revision();
        let is_syntax = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
        if !self.is_chart() {
            let is_expression = revision.contains(is_syntax) || revision.contains("..") || revision.contains("@{");
            if revision.starts_with('-') || is_expression {
                return invalid(".targetRevision is not the name of a branch, tag or commit");
            }
        } else if self.target_revision.is_empty() || !is_plain(revision, ".-+_*<>=!~^|, ") {
            return invalid(".targetRevision must be a chart's version, or a range such as 1.2.* or ^1.2");
        } else if !directory.is_empty() || !self.r#ref.is_empty() {
            return invalid(" is a chart, and so can have neither path nor ref");
        }
        Ok(())
    }

    fn refuse_unknown_fields(&self, field: &str) -> Result<(), Problem> {
        let parts: Vec<_> = self.unknown_fields().map(|(part, fields)| (format!("{field}{part}"), fields)).collect();
        refuse_unknown_fields(kinds::APPLICATION, parts.iter().map(|(path, fields)| (path.as_str(), *fields)))
    }

    /// The unknown fields of each of its parts, with the path of that part.
    pub(crate) fn unknown_fields(&self) -> impl Iterator<Item = (&'static str, &UnknownFields)> {
        let parameters =
            self.helm.iter().flat_map(|it| &it.parameters).map(|it| (".helm.parameters", &it.unknown_fields));
        (parameters.chain([("", &self.unknown_fields)]))
            .chain(self.helm.iter().map(|it| (".helm", &it.unknown_fields)))
            .chain(self.kustomize.iter().map(|it| (".kustomize", &it.unknown_fields)))
            .chain(self.directory.iter().map(|it| (".directory", &it.unknown_fields)))
    }

    /// Whether it is a packaged chart, and not Git.
    pub fn is_chart(&self) -> bool {
        !self.chart.is_empty() || self.repo_url.starts_with("oci://")
    }

    /// Whether it only lends its files to other sources.
    pub fn is_only_referred_to(&self) -> bool {
        !self.r#ref.is_empty() && self.path.is_empty()
    }

    pub fn revision(&self) -> &str {
        if self.target_revision.is_empty() { "HEAD" } else { &self.target_revision }
    }

    /// The path without `.`, `..` or stray slashes. The root is the empty string.
    pub fn directory(&self) -> Result<String, String> {
        let invalid = |why| format!("{:?} {why}", self.path);
        if self.path.contains(char::is_control) {
            return Err(invalid("holds a control character"));
        }
        if self.path.starts_with('/') {
            return Err(invalid("is absolute; write it from the root of the repository"));
        }
        crate::base::text::cleaned_path(&self.path).ok_or_else(|| invalid("leaves the repository"))
    }

    /// Whether two sources are one Git repository, however its URL is spelt.
    pub fn shares_repository_with(&self, other: &Self) -> bool {
        is_same_repository(&self.repo_url, &other.repo_url) && !self.is_chart() && !other.is_chart()
    }
}
