//! Sets up logging and tracing, and passes W3C trace context between processes.

mod export;

use std::{collections::HashMap, io::IsTerminal};

use opentelemetry::{
    Context,
    propagation::TextMapPropagator,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{
    Layer,
    filter::{Targets, filter_fn},
    fmt::{self, FmtContext, FormatEvent, FormatFields, format::Writer},
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

/// Keeps tracing active. Dropping this value flushes the remaining spans.
pub struct Telemetry(SdkTracerProvider);

impl Drop for Telemetry {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(std::time::Duration::from_secs(2));
    }
}

/// Starts logging and tracing. `services` names the services that this process runs, such as `pruner`.
///
/// Spans are always created, so that trace context is passed on. They are exported only if an endpoint is set.
pub fn start(services: &[String], log_level: &str, logs_json: bool) -> anyhow::Result<Telemetry> {
    let provider = SdkTracerProvider::builder().with_span_processor(export::ByService::new(services)?).build();
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("unmoor"));
    let spans = spans.with_filter(Targets::new().with_target("unmoor", Level::INFO));
    let logs = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let logs = match logs_json {
        true => logs.json().flatten_event(true).with_current_span(false).map_event_format(WithTrace).boxed(),
        false => logs.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    // Only Unmoor's crates may log, because messages from libraries can quote whole objects and URLs. The log level
    // does not filter spans.
    let level: Level = log_level.parse()?;
    let is_logged = filter_fn(move |metadata| {
        metadata.target().starts_with("unmoor") && (metadata.is_span() || *metadata.level() <= level)
    });
    tracing_subscriber::registry().with(spans).with(logs.with_filter(is_logged)).try_init()?;
    Ok(Telemetry(provider))
}

/// Adds the current trace ID and span ID to each JSON log line.
struct WithTrace<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithTrace<F>
where
    S: tracing::Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &tracing::Event<'_>,
    ) -> std::fmt::Result {
        let (mut line, current) = (String::new(), Context::current().span().span_context().clone());
        self.0.format_event(context, Writer::new(&mut line), event)?;
        match line.trim_end().strip_suffix('}').filter(|_| current.is_valid()) {
            Some(fields) => {
                writeln!(writer, r#"{fields},"trace_id":"{}","span_id":"{}"}}"#, current.trace_id(), current.span_id())
            }
            None => writer.write_str(&line),
        }
    }
}

/// The headers that carry the current span to another process.
pub(crate) fn trace_headers() -> impl Iterator<Item = (String, String)> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.into_iter().filter(|(_, value)| !value.is_empty())
}

/// Makes `span` a child of the span in a message's headers.
pub(crate) fn continued<'a>(span: Span, header: impl Fn(&str) -> Option<&'a str>) -> Span {
    let fields = ["traceparent", "tracestate"].into_iter();
    let headers: HashMap<_, _> = fields.filter_map(|name| Some((name.to_owned(), header(name)?.to_owned()))).collect();
    let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    span
}
