//! `unmoor secrets` generates the TLS certificates and the NATS password for an installation from the plain manifest.
//! The Helm chart generates these by itself.

use std::io::Write;

use clap::Args;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use unmoor_model::{api::DEFAULT_CONTROL_NAMESPACE, base::ids::digest};
use unmoor_runtime::tls::SERVICE_NAME;

use crate::flags::dns_name;

#[derive(Args)]
#[command(after_help = "Example, with kubectl pointing to the hub:\n  unmoor secrets | kubectl create -f -")]
pub struct SecretsArgs {
    /// The namespace that Unmoor is installed in
    #[arg(long, value_name = "NAME", default_value = DEFAULT_CONTROL_NAMESPACE, value_parser = dns_name)]
    control_namespace: String,
}

fn described(subject: &str, names: &[&str]) -> anyhow::Result<CertificateParams> {
    let mut parameters = CertificateParams::new(Vec::from_iter(names.iter().map(|name| (*name).to_owned())))?;
    parameters.distinguished_name.push(DnType::CommonName, subject);
    Ok(parameters)
}

pub fn print(SecretsArgs { control_namespace: namespace }: SecretsArgs) -> anyhow::Result<()> {
    let mut authority = described("unmoor-ca", &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let api = format!("unmoor-reconciler.{namespace}.svc");
    // The new key is used only as a source of random bytes.
    let password = digest(&[&KeyPair::generate()?.serialize_pem()], 16);
    for (name, hosts) in [
        ("unmoor-tls", &[SERVICE_NAME, &api, "localhost", "127.0.0.1"][..]),
        ("unmoor-nats", &["unmoor-nats", "127.0.0.1"]),
    ] {
        let key = KeyPair::generate()?;
        let certificate = described(name, hosts)?.signed_by(&key, &authority)?;
        let mut data = json!({"ca.crt": authority.pem(), "tls.crt": certificate.pem(), "tls.key": key.serialize_pem()});
        if name == "unmoor-nats" {
            data["password"] = json!(format!("p{password}"));
        }
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace},
            "stringData": data,
        });
        writeln!(std::io::stdout(), "---\n{secret}")?;
    }
    Ok(())
}
