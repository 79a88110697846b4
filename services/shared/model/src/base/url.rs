//! Repository URLs in all of their spellings.

use std::fmt;

/// A URL in lower case, without user, password, query or `.git`. It may be a pattern, or only the beginning of one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// `ssh` for `git@host:path` too. Empty for a bare path or registry.
    pub scheme: String,
    pub host: String,
    /// With its colon. Empty if it is the scheme's own.
    pub port: String,
    /// With its first slash, if there is one.
    pub path: String,
}

impl Address {
    pub fn of(url: &str) -> Self {
        let url = url.trim().to_lowercase();
        let is_scp = |(user_and_host, _): &(&str, &str)| user_and_host.contains('@') && !user_and_host.contains('/');
        let (scheme, rest) = match (url.split_once("://"), url.split_once(':').filter(is_scp)) {
            (Some((scheme, rest)), _) => (scheme, rest.to_owned()),
            (None, Some((host, path))) => ("ssh", format!("{host}/{}", path.trim_start_matches('/'))),
            (None, None) if url.split('/').next().is_some_and(|it| it.contains('@')) => ("ssh", url.clone()),
            (None, None) => ("", url.clone()),
        };
        let (authority, path) = rest.split_at(rest.find(['/', '\\', '#', '?']).unwrap_or(rest.len()));
        let server = authority.rsplit('@').next().unwrap_or_default();
        let (host, port) =
            server.split_at(server.rfind(':').filter(|_| !server.ends_with(']')).unwrap_or(server.len()));
        let is_usual = matches!((scheme, port), ("https", ":443") | ("http", ":80") | ("ssh", ":22"));
        Self {
            scheme: scheme.to_owned(),
            host: host.to_owned(),
            port: if is_usual { "" } else { port }.to_owned(),
            path: percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase(),
        }
    }

    /// A pattern for URLs, spelt as they are displayed. A `?` in it is a wildcard, and begins no query.
    pub fn pattern(text: &str) -> String {
        Self::of(&text.replace('?', "\0")).to_string().replace('\0', "?")
    }

    /// The names under which a Docker configuration must hold this registry's login.
    pub fn registry_names(&self) -> Vec<String> {
        let is_docker_hub = ["docker.io", "index.docker.io", "registry-1.docker.io"].contains(&self.host.as_str());
        let docker_hub = is_docker_hub.then(|| "https://index.docker.io/v1/".to_owned());
        [format!("{}{}", self.host, self.port)].into_iter().chain(docker_hub).collect()
    }

    /// The path, without a query, `.git` or a last slash.
    pub fn repository(&self) -> &str {
        let path = self.path.split('?').next().unwrap_or_default();
        path.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/')
    }

    /// Whether the path could end up elsewhere than where it seems to, past a rule or a credential's prefix.
    pub fn climbs(&self) -> bool {
        self.path.split(['/', '\\']).any(|part| part == ".." || part == ".")
    }

    /// Whether both name one repository, by whichever protocol.
    pub fn is_at(&self, other: &Self) -> bool {
        let ports_differ = self.scheme == other.scheme && self.port != other.port;
        self.host == other.host && self.repository() == other.repository() && !ports_differ
    }

    /// As in Argo CD the prefix may end inside a name of the path. Here it may not end inside the host's.
    pub fn begins_with(&self, prefix: &Self) -> bool {
        let scheme = |it: &Self| if it.scheme == "oci" { String::new() } else { it.scheme.clone() };
        (scheme(self), &self.host, &self.port) == (scheme(prefix), &prefix.host, &prefix.port)
            && format!("{}/", self.repository()).starts_with(prefix.path.trim_end_matches(".git"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !["", "oci"].contains(&self.scheme.as_str()) {
            write!(f, "{}://", self.scheme)?;
        }
        write!(f, "{}{}{}", self.host, self.port, self.repository())
    }
}

/// Drops the user, password and query from every URL in `text`. A token may stand in any of the three.
pub fn without_credentials(text: &str) -> String {
    let clean = |word: &str| {
        let Some((scheme, rest)) = word.split_once("://") else {
            // In `user:password@host/path`. A bare `git@host:path` holds no secret.
            return word
                .rsplit_once('@')
                .filter(|(user, _)| user.contains(':'))
                .map_or(word, |(_, address)| address)
                .to_owned();
        };
        // A password that was not escaped may hold a slash, so a URL parser would stop too early.
        let address = rest.rsplit_once('@').map_or(rest, |(_, address)| address);
        format!("{scheme}://{}", address.split('?').next().unwrap_or_default())
    };
    text.split(' ').map(clean).collect::<Vec<_>>().join(" ")
}

/// A repository's URL as it may be stored. In `ssh://git@host` the user is no secret, and is needed.
pub fn public_url(url: &str) -> String {
    if url.starts_with("ssh://") { url.to_owned() } else { without_credentials(url) }
}

pub fn is_same_repository(url: &str, other: &str) -> bool {
    url == other || Address::of(url).is_at(&Address::of(other))
}

/// One spelling for each address, without credentials.
pub fn normal_server(server: &str) -> String {
    let server = without_credentials(server.trim());
    url::Url::parse(&server).map_or(server, String::from).trim_end_matches('/').to_owned()
}
