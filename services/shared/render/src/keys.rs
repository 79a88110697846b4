//! Passes a repository's credentials to `git` and `helm`. Passwords, tokens and keys never appear on a command line,
//! where other processes could read them.

use std::{io, os::unix::fs::OpenOptionsExt, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use tempfile::TempDir;
use unmoor_model::{
    base::{text::clipped, url::Address},
    render::source::access::Access,
};

use crate::disk::Disk;

/// The credentials for one repository, with the temporary files that hold its keys and certificates.
pub struct Keys {
    pub access: Access,
    pub address: Address,
    /// The directory with the keys and certificates. It is `None` if there are none.
    files: Option<TempDir>,
}

impl Keys {
    pub fn new(url: &str, access: Access, disk: &Disk) -> io::Result<Self> {
        let mut files = None;
        for (name, content) in [
            ("identity", access.get("sshPrivateKey").unwrap_or_default()),
            ("certificate", access.get("tlsClientCertData").unwrap_or_default()),
            ("key", access.get("tlsClientCertKey").unwrap_or_default()),
            ("known_hosts", &access.known_hosts),
            ("authorities", &access.authorities),
        ]
        .into_iter()
        .filter(|(_, content)| !content.is_empty())
        {
            let directory = files.take().map_or_else(|| disk.temporary(), Ok)?;
            // `ssh` refuses a key that others can read, or that lacks its last newline.
            let mut file =
                std::fs::File::options().write(true).create_new(true).mode(0o600).open(directory.path().join(name))?;
            io::Write::write_all(&mut file, format!("{content}\n").as_bytes())?;
            files = Some(directory);
        }
        Ok(Self { access, address: Address::of(url), files })
    }

    pub fn directory(&self) -> Option<&Path> {
        self.files.as_ref().map(TempDir::path)
    }

    /// Whether the files are still on the disk. Someone may have cleaned the cache directory.
    pub fn is_intact(&self) -> bool {
        self.directory().is_none_or(|directory| directory.read_dir().is_ok_and(|mut files| files.next().is_some()))
    }

    fn file(&self, name: &str) -> Option<String> {
        Some(self.directory()?.join(name)).filter(|path| path.exists()).map(|path| path.display().to_string())
    }

    /// Returns the user and password, encoded for HTTP basic authentication.
    pub fn basic(&self) -> Option<String> {
        self.access.login().map(|(user, password)| BASE64_STANDARD.encode(format!("{user}:{password}")))
    }

    /// Prepares a program's output for a status message: on one line, without credentials, and shortened.
    pub fn for_message(&self, said: impl std::fmt::Display) -> String {
        clipped(&self.access.redact(&said.to_string().split_whitespace().collect::<Vec<_>>().join(" ")), 700)
    }

    /// Returns the environment variables for the repository's proxy, in upper and lower case.
    pub fn proxy_variables(&self) -> Vec<(String, String)> {
        let names = [("http_proxy", "proxy"), ("https_proxy", "proxy"), ("no_proxy", "noProxy")];
        let set = names.into_iter().filter_map(|(name, field)| Some((name, self.access.get(field)?.to_owned())));
        set.flat_map(|(name, value)| [(name.to_uppercase(), value.clone()), (name.to_owned(), value)]).collect()
    }

    /// Returns the environment variables for `git`. Each of `bases` is the URL of another repository, with credentials
    /// that are used only for that repository.
    pub fn git_variables(&self, bases: &[(&str, Keys)]) -> Vec<(String, String)> {
        let Address { scheme, host, port, .. } = &self.address;
        let server = format!("{scheme}://{host}{port}");
        let scopes = [(server.as_str(), self)].into_iter().chain(bases.iter().map(|(url, keys)| (*url, keys)));
        let (mut settings, mut variables) = (Vec::new(), self.proxy_variables());
        for (index, (scope, keys)) in
            scopes.enumerate().filter(|(_, (_, keys))| keys.address.scheme.starts_with("http"))
        {
            settings.extend(keys.http_settings(scope, index));
            if let Some((user, password)) = keys.access.login() {
                variables.push((format!("REPOSITORY_USER_{index}"), user.to_owned()));
                variables.push((format!("REPOSITORY_PASSWORD_{index}"), password.to_owned()));
            }
        }

        let general = [
            ("GIT_CONFIG_COUNT", (!settings.is_empty()).then(|| settings.len().to_string())),
            ("GIT_SSL_CAINFO", self.file("authorities")),
            ("GIT_SSL_CERT", self.file("certificate")),
            ("GIT_SSL_KEY", self.file("key")),
            ("GIT_SSH_COMMAND", Some(self.ssh_command_among(bases))),
            ("GIT_SSH_VARIANT", Some("ssh".to_owned())),
            // Nobody would answer a prompt.
            ("GIT_TERMINAL_PROMPT", Some("0".to_owned())),
            ("LC_ALL", Some("C".to_owned())),
        ];
        variables.extend(general.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        for (index, (name, value)) in settings.into_iter().enumerate() {
            variables.extend([(format!("GIT_CONFIG_KEY_{index}"), name), (format!("GIT_CONFIG_VALUE_{index}"), value)]);
        }
        variables
    }

    /// Returns Git's settings for the URLs below `scope`. The login is read from `REPOSITORY_USER_<index>` and
    /// `REPOSITORY_PASSWORD_<index>`.
    fn http_settings(&self, scope: &str, index: usize) -> Vec<(String, String)> {
        let access = &self.access;
        let header = match (access.get("bearerToken"), self.basic().filter(|_| access.is_set("forceHttpBasicAuth"))) {
            (Some(token), _) => Some(format!("Authorization: Bearer {token}")),
            (None, basic) => basic.map(|login| format!("Authorization: Basic {login}")),
        };
        let helper = format!(
            r#"!f() {{ printf 'username=%s\npassword=%s\n' "$REPOSITORY_USER_{index}" "$REPOSITORY_PASSWORD_{index}"; }}; f"#
        );
        let is_base = index > 0;
        let settings = [
            // An empty value disables the credential helpers from the user's Git configuration, which would store the
            // password.
            ("credential", "helper", access.login().map(|_| String::new())),
            ("credential", "helper", access.login().map(|_| helper)),
            // Redirects are disabled, because Git would send the `Authorization` header to the new address.
            ("http", "followRedirects", header.as_ref().map(|_| "false".to_owned())),
            ("http", "extraHeader", is_base.then(String::new)),
            ("http", "extraHeader", header),
            ("http", "sslVerify", access.is_set("insecure").then(|| "false".to_owned())),
            ("http", "sslCAInfo", self.file("authorities").filter(|_| is_base)),
        ];
        settings
            .into_iter()
            .filter_map(|(section, name, value)| Some((format!("{section}.{scope}.{name}"), value?)))
            .collect()
    }

    /// Builds an SSH command that picks the right key for each base. Git uses one command for all SSH servers, but a
    /// Git host accepts a deploy key for one repository only. The command picks the key by its arguments, which are the
    /// host and `git-upload-pack 'PATH'`.
    fn ssh_command_among(&self, bases: &[(&str, Keys)]) -> String {
        let branch = |(_, keys): &(&str, Keys)| {
            let host = shlex::try_quote(&keys.address.host).ok()?;
            let path = shlex::try_quote(keys.address.repository().trim_start_matches('/')).ok()?;
            let pattern = format!(r"*{host}\ *[/\']{path}");
            let branch = format!(r#"{pattern}\'|{pattern}.git\') {} "$@";; "#, keys.ssh_command());
            keys.file("identity").map(|_| branch)
        };
        match bases.iter().filter_map(branch).collect::<String>().as_str() {
            "" => self.ssh_command(),
            branches => {
                format!(
                    r#"f() {{ case $(echo "$*" | tr A-Z a-z) in {branches}*) {} "$@";; esac; }}; f"#,
                    self.ssh_command()
                )
            }
        }
    }

    fn ssh_command(&self) -> String {
        let mut words = vec!["ssh".to_owned(), "-oBatchMode=yes".to_owned()];
        if self.access.is_set("insecure") {
            words.extend(["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"].map(str::to_owned));
        } else {
            words.push("-oStrictHostKeyChecking=yes".to_owned());
            words.extend(self.file("known_hosts").map(|file| format!("-oUserKnownHostsFile=\"{file}\"")));
        }
        // If the repository has its own key, `ssh` uses neither the agent's keys nor the user's configuration.
        let own_key = |file| {
            ["-F", "none", "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-i"]
                .map(str::to_owned)
                .into_iter()
                .chain([file])
        };
        words.extend(self.file("identity").into_iter().flat_map(own_key));
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// Returns Helm's flags for the TLS and plain HTTP settings of this server.
    pub fn helm_flags(&self, is_registry: bool) -> Vec<String> {
        let files = [("ca-file", "authorities"), ("cert-file", "certificate"), ("key-file", "key")];
        let files = files.into_iter().filter_map(|(flag, name)| Some(format!("--{flag}={}", self.file(name)?)));
        let switches = [
            ("--insecure-skip-tls-verify", self.access.is_set("insecure")),
            ("--plain-http", is_registry && self.access.is_set("insecureOCIForceHttp")),
        ];
        files.chain(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned())).collect()
    }

    /// Returns the server's host and port.
    pub fn server(&self) -> String {
        format!("{}{}", self.address.host, self.address.port)
    }
}
