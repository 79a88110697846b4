//! Exports spans over OTLP. Each service has its own bounded queue and thread, so a stalled collector loses spans but
//! never blocks the service.

use std::time::Duration;

use anyhow::bail;
use opentelemetry::Context;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{BatchSpanProcessor, Span, SpanData, SpanProcessor},
};

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty())
}

fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
}

/// Sorts spans into one batch processor for each service. `service.name` applies to a whole batch, and one process may
/// run several services.
#[derive(Debug)]
pub struct ByService(Vec<(String, BatchSpanProcessor)>);

impl ByService {
    pub fn new(services: &[String]) -> anyhow::Result<Self> {
        let is_off = variable("SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
            || variable("TRACES_EXPORTER").is_some_and(|it| it == "none");
        let Some(endpoint) = exporter_variable("ENDPOINT").filter(|_| !is_off) else { return Ok(Self(Vec::new())) };
        if endpoint.starts_with("https://") {
            bail!(
                "Unmoor cannot export spans over TLS; \
                 set OTEL_EXPORTER_OTLP_ENDPOINT to the http:// address of a nearby collector"
            );
        }
        let processor = |service: &String| {
            let exporter = match exporter_variable("PROTOCOL").as_deref() {
                Some("grpc") => SpanExporter::builder().with_tonic().build()?,
                Some("http/protobuf") | None => SpanExporter::builder().with_http().build()?,
                Some(other) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; use grpc or http/protobuf"),
            };
            let name = match (variable("SERVICE_NAME"), services.len()) {
                (Some(name), 1) => name,
                (stem, _) => format!("{}-{service}", stem.as_deref().unwrap_or("unmoor")),
            };
            let mut processor = BatchSpanProcessor::builder(exporter).build();
            processor.set_resource(&Resource::builder().with_service_name(name).build());
            Ok((service.clone(), processor))
        };
        Ok(Self(services.iter().map(processor).collect::<Result<_, _>>()?))
    }
}

impl SpanProcessor for ByService {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    /// A span from the shared runtime names its service in an attribute. Any other span belongs to the service whose
    /// crate created it.
    fn on_end(&self, span: SpanData) {
        let attribute = |name| {
            span.attributes.iter().find(|it| it.key.as_str() == name).map(|it| it.value.as_str().replace('_', "-"))
        };
        let origin = attribute("service").or_else(|| attribute("target")).unwrap_or_default();
        let own = self.0.iter().find(|(service, _)| origin.trim_start_matches("unmoor-").starts_with(service));
        if let Some((_, processor)) = own.or(self.0.first()) {
            processor.on_end(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.iter().try_for_each(|(_, processor)| processor.force_flush())
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.iter().try_for_each(|(_, processor)| processor.shutdown_with_timeout(timeout))
    }
}
