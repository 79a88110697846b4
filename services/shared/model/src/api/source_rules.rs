//! Checks an Application's sources, so that users' URLs, revisions and paths are safe to hand to `git` and `helm`.

use std::collections::BTreeSet;

use super::{Application, ApplicationSpec, Commit, Source, UnknownFields, ValuesFrom, refuse_unknown_fields};
use crate::{
    Problem, Reason,
    base::{
        kinds,
        url::{Address, is_same_repository},
        versions::{Range, parse_version},
    },
};

/// Separates the revisions of several sources when they are written as one string.
pub const REVISION_SEPARATOR: &str = ",";

const MAX_SOURCES: usize = 20;

/// Returns the commit of each Git source. `revision` has one part for each of `sources`, and charts are skipped.
pub fn commits(sources: &[Source], revision: &str) -> Vec<Commit> {
    let in_git = sources.iter().zip(revision.split(REVISION_SEPARATOR)).filter(|(source, _)| !source.is_chart());
    in_git.map(|(source, commit)| Commit::new(&source.repo_url, source.revision(), commit)).collect()
}

impl ApplicationSpec {
    pub(crate) fn validate_sources(&self) -> Result<(), Problem> {
        let invalid = |message: String| Err(Reason::InvalidSpec.because(message));
        if self.engine.is_some() && self.sources().iter().any(|source| source.values_from().next().is_some()) {
            return invalid("Argo CD has no helm.valuesFrom; remove it, or remove spec.engine".into());
        }
        if self.sources.is_empty() {
            return self.source.validate("spec.source");
        }
        if self.source != Source::default() {
            return invalid("spec has both source and sources; remove one of them".into());
        }
        if self.sources.len() > MAX_SOURCES {
            return invalid(format!("spec.sources has more than the limit of {MAX_SOURCES} sources"));
        }
        for (index, source) in self.sources.iter().enumerate() {
            source.validate(&format!("spec.sources[{index}]"))?;
            if !source.r#ref.is_empty() && self.sources[..index].iter().any(|it| it.r#ref == source.r#ref) {
                return invalid(format!("spec.sources has the ref {:?} twice; each ref must be unique", source.r#ref));
            }
        }
        Ok(())
    }

    /// Pairs each source with its part of `revision`.
    pub fn revisions<'a>(&'a self, revision: &'a str) -> impl Iterator<Item = (&'a Source, &'a str)> {
        self.sources().iter().zip(revision.split(REVISION_SEPARATOR))
    }
}

impl Application {
    /// Pairs each source with the commit or version that the cluster was last compared with.
    pub fn compared(&self) -> impl Iterator<Item = (&Source, &str)> {
        self.spec.revisions(self.status.as_ref().map_or("", |status| &status.sync.revision))
    }
}

/// Returns the options, unless they are all defaults. As in Argo CD, options such as `directory: {recurse: false}` do
/// not choose a rendering tool.
pub(crate) fn given<T: Default + PartialEq>(options: &Option<Box<T>>) -> Option<&T> {
    options.as_deref().filter(|it| **it != T::default())
}

impl Source {
    /// Checks the source. `field` is its path for error messages, such as `spec.sources[0]`.
    pub fn validate(&self, field: &str) -> Result<(), Problem> {
        let invalid = |message: &str| Err(Reason::InvalidSpec.because(format!("{field}{message}")));
        self.refuse_unknown_fields(field)?;
        if self.repo_url.is_empty() {
            return invalid(".repoURL is missing");
        }
        // A space is also refused because `without_credentials` splits at spaces, and would miss part of a password.
        if self.repo_url.starts_with('-') || self.repo_url.contains(|c: char| c.is_control() || c.is_whitespace()) {
            return invalid(".repoURL is not a valid repository URL; if it has a space, write that as %20");
        }
        if Address::of(&self.repo_url).has_dot_segments() {
            return invalid(".repoURL must not have a . or .. segment in its path");
        }
        if [
            given(&self.helm).is_some(),
            given(&self.kustomize).is_some(),
            given(&self.directory).is_some(),
            self.plugin.is_some(),
        ]
        .iter()
        .filter(|it| **it)
        .count()
            > 1
        {
            return invalid(" has more than one of helm, kustomize, directory and plugin; keep only one of them");
        }
        let is_plain = |name: &str, more: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c));
        if !is_plain(&self.r#ref, "-_") {
            return invalid(".ref may contain only letters, digits, - and _");
        }
        if !is_plain(&self.chart, "-_./") || self.chart.starts_with(['-', '.', '/']) || self.chart.contains("..") {
            return invalid(".chart is not a valid chart name");
        }
        if self.helm.as_ref().is_some_and(|helm| !["", "v3", "3", "v4", "4"].contains(&helm.version.as_str())) {
            return invalid(".helm.version is not supported; use v3 or v4");
        }
        if self.values_from().any(|from| !["Secret", "ConfigMap"].contains(&from.kind.as_str())) {
            return invalid(".helm.valuesFrom: kind must be Secret or ConfigMap");
        }
        let is_url = |file: &String| file.trim_start_matches("secrets://").contains("://");
        if self.helm.iter().flat_map(|helm| &helm.value_files).any(is_url) {
            return invalid(".helm.valueFiles: a value file is a URL, which is not supported; keep it in Git");
        }
        let directory = self.directory().map_err(|why| Reason::InvalidSpec.because(format!("{field}.path {why}")))?;
        let revision = self.revision();
        let is_syntax = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
        if !self.is_chart() {
            let is_expression = revision.contains(is_syntax) || revision.contains("..") || revision.contains("@{");
            if revision.starts_with('-') || (is_expression && Range::parse(revision).is_none()) {
                return invalid(".targetRevision is not a branch, a tag, a range of tags or a commit");
            }
        } else if self.is_artifact() {
            let is_name = is_plain(revision, ".-+_:") && !revision.starts_with('.');
            if self.target_revision.is_empty() || !(is_name || Range::parse(revision).is_some()) {
                return invalid(".targetRevision must be the tag or digest of an OCI artifact, or a range of tags");
            }
        } else if self.target_revision.is_empty() || !is_plain(revision, ".-+_*<>=!~^|, ") {
            return invalid(".targetRevision must be a chart's version, or a range such as 1.2.* or ^1.2");
        } else if !directory.is_empty() || !self.r#ref.is_empty() {
            return invalid(" is a chart, so it must not have path or ref; remove those fields");
        }
        Ok(())
    }

    pub(super) fn refuse_unknown_fields(&self, field: &str) -> Result<(), Problem> {
        let parts: Vec<_> = self.unknown_fields().map(|(part, fields)| (format!("{field}{part}"), fields)).collect();
        refuse_unknown_fields(kinds::APPLICATION, parts.iter().map(|(path, fields)| (path.as_str(), *fields)))
    }

    /// The unknown fields of each part of the source, with the path of that part.
    pub(crate) fn unknown_fields(&self) -> impl Iterator<Item = (&'static str, &UnknownFields)> {
        let parameters =
            self.helm.iter().flat_map(|it| &it.parameters).map(|it| (".helm.parameters", &it.unknown_fields));
        let jsonnet = self.directory.iter().map(|it| &it.jsonnet);
        (parameters.chain([("", &self.unknown_fields)]))
            .chain(self.helm.iter().map(|it| (".helm", &it.unknown_fields)))
            .chain(self.kustomize.iter().map(|it| (".kustomize", &it.unknown_fields)))
            .chain(self.directory.iter().map(|it| (".directory", &it.unknown_fields)))
            .chain(self.values_from().map(|it| (".helm.valuesFrom", &it.unknown_fields)))
            .chain(jsonnet.clone().map(|it| (".directory.jsonnet", &it.unknown_fields)))
            .chain(
                jsonnet
                    .clone()
                    .flat_map(|it| &it.ext_vars)
                    .map(|it| (".directory.jsonnet.extVars", &it.unknown_fields)),
            )
            .chain(jsonnet.flat_map(|it| &it.tlas).map(|it| (".directory.jsonnet.tlas", &it.unknown_fields)))
            .chain(self.plugin.iter().map(|it| (".plugin", &it.unknown_fields)))
            .chain(
                self.plugin.iter().flat_map(|it| &it.parameters).map(|it| (".plugin.parameters", &it.unknown_fields)),
            )
    }

    pub fn values_from(&self) -> impl Iterator<Item = &ValuesFrom> {
        self.helm.iter().flat_map(|helm| &helm.values_from)
    }

    /// Whether the source is an OCI artifact with any content. An `oci://` URL without a path and at a version names a
    /// chart, which Helm pulls.
    pub fn is_artifact(&self) -> bool {
        let is_version = || parse_version(self.revision()).is_some() || Range::parse(self.revision()).is_some();
        self.repo_url.starts_with("oci://") && self.chart.is_empty() && (!self.path.is_empty() || !is_version())
    }

    /// Whether the source is a packaged chart or another OCI artifact, and not a Git repository.
    pub fn is_chart(&self) -> bool {
        !self.chart.is_empty() || self.repo_url.starts_with("oci://")
    }

    /// Whether the source only provides files to other sources, and has no manifests of its own.
    pub fn is_only_referred_to(&self) -> bool {
        !self.r#ref.is_empty() && self.path.is_empty()
    }

    /// The `targetRevision`, or `HEAD` if that is empty.
    pub fn revision(&self) -> &str {
        if self.target_revision.is_empty() { "HEAD" } else { &self.target_revision }
    }

    /// Whether one of these files of the repository is in the source's directory, or is the submodule at its path.
    pub fn contains_any(&self, files: &BTreeSet<String>) -> bool {
        let Ok(directory) = self.directory() else { return false };
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        files.contains(&directory) || files.range(prefix.clone()..).next().is_some_and(|file| file.starts_with(&prefix))
    }

    /// The source's `path` without `.`, `..` or extra slashes. The repository's root is the empty string.
    pub fn directory(&self) -> Result<String, String> {
        let invalid = |why| format!("{:?} {why}", self.path);
        if self.path.contains(char::is_control) {
            return Err(invalid("contains a control character"));
        }
        if self.path.starts_with('/') {
            return Err(invalid("is absolute; write it relative to the root of the repository"));
        }
        crate::base::text::cleaned_path(&self.path).ok_or_else(|| invalid("leaves the repository"))
    }

    /// Whether both sources are in the same Git repository, however its URL is spelt.
    pub fn shares_repository_with(&self, other: &Self) -> bool {
        is_same_repository(&self.repo_url, &other.repo_url) && !self.is_chart() && !other.is_chart()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_contains_the_files_below_its_path_and_not_those_of_a_longer_name() {
        let files = BTreeSet::from(["apps/shop-old/all.yaml", "apps/shop/db/all.yaml", "vendor"].map(str::to_owned));
        let contains = |path: &str| Source { path: path.into(), ..Source::default() }.contains_any(&files);
        assert_eq!(["./apps/shop/", ".", "vendor", "apps/sho", "docs"].map(contains), [true, true, true, false, false]);
    }
}
