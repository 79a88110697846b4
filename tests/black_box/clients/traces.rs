//! Traces as a collector sees them, and the logs that point to them.

use std::{collections::BTreeSet, sync::Arc};

use axum::{Router, body::Bytes, extract::State, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value as Attribute},
};
use parking_lot::Mutex;
use tonic::{Request, Response, Status, service::Routes, transport::Server};
use unmoor_sandbox::Port;

use crate::harness::*;

/// Each span that has arrived: its trace, and its service, name, cluster and Application.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<(String, String)>>>);

fn attribute<'a>(all: &'a [KeyValue], name: &str) -> Option<&'a str> {
    match all.iter().find(|it| it.key == name)?.value.as_ref()?.value.as_ref()? {
        Attribute::StringValue(value) => value.rsplit('/').next(),
        _ => None,
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.take_in(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Collector {
    /// Serves OTLP over both gRPC and HTTP.
    fn serve(&self, port: &Port) {
        let receive = async |State(it): State<Self>, body: Bytes| it.take_in(prost::Message::decode(body).unwrap());
        let http = Router::new().route("/v1/traces", post(receive)).with_state(self.clone());
        let routes = Routes::from(http).add_service(TraceServiceServer::new(self.clone()));
        tokio::spawn(Server::builder().accept_http1(true).add_routes(routes).serve(port.address().parse().unwrap()));
    }

    fn take_in(&self, request: ExportTraceServiceRequest) {
        for batch in request.resource_spans {
            let resource = batch.resource.unwrap().attributes;
            for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let about = ["cluster", "application"].map(|name| attribute(&span.attributes, name));
                let words: Vec<_> = [attribute(&resource, "service.name"), span.name.rsplit('/').next()]
                    .into_iter()
                    .chain(about)
                    .flatten()
                    .collect();
                self.0.lock().push((span.trace_id.iter().map(|byte| format!("{byte:02x}")).collect(), words.join(" ")));
            }
        }
    }

    /// The ID of the trace that has all of these spans.
    async fn trace_with(&self, wanted: &[&str]) -> String {
        eventually(&format!("one trace with {wanted:?}"), async || {
            let spans = self.0.lock();
            let names_in = |trace| {
                spans.iter().filter(|(of, _)| of == trace).map(|(_, name)| name.as_str()).collect::<BTreeSet<_>>()
            };
            let traces: Vec<_> =
                spans.iter().filter(|(_, name)| name == wanted[0]).map(|(trace, _)| (trace, names_in(trace))).collect();
            let whole = traces.iter().find(|(_, names)| wanted.iter().all(|name| names.contains(name)));
            whole.map(|(trace, _)| (*trace).clone()).with_context(|| format!("there are {traces:?}"))
        })
        .await
    }
}

fn exporting(address: &str, protocol: &str) -> Vec<(&'static str, String)> {
    vec![
        ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.into()),
        ("OTEL_BSP_SCHEDULE_DELAY", "100".into()),
        ("UNMOOR_LOG_FORMAT", "json".into()),
    ]
}

async fn each_deletion_is_one_trace(apart: bool, protocol: &str) {
    let (collector, port) = (Collector::default(), Port::reserve().unwrap());
    collector.serve(&port);
    let site = Setup { apart, variables: exporting(&port.address(), protocol), ..Setup::default() }.start().await;
    for name in ["one", "two", "shop"] {
        site.deploy(name, &[config_map(name)]).await;
    }
    site.tear_down("shop").await;
    let teardown = [
        "unmoor-pruner delete edge shop",
        "unmoor-pruner prune edge shop",
        "unmoor-pruner Prune",
        "unmoor-reconciler reconcile edge shop",
    ];
    collector.trace_with(&teardown).await;

    // An event that names no Cluster restarts the wait for the re-read, which could otherwise beat the deletion's event.
    // The change to the Cluster shows that the reconciler has heard it.
    let bus = async_nats::connect(site.nats.url()).await.unwrap();
    bus.publish("unmoor.v1.cluster.changed.unnamed", "".into()).await.unwrap();
    bus.flush().await.unwrap();
    site.hub.patch("ucluster/edge", json!({"spec": {"ephemeral": true}})).await;
    for name in ["one", "two"] {
        site.hub.until(&site.inventories(name).await[0].0, "current", |it| it["spec"]["ephemeral"] == true).await;
    }
    site.hub.delete("ucluster/edge").await;
    let deletion = [
        "unmoor-reconciler release edge one",
        "unmoor-reconciler release edge two",
        "unmoor-reconciler receive",
        "unmoor-cluster-registry attend edge",
        "unmoor-cluster-registry ResolveClusters",
    ];
    let trace = collector.trace_with(&deletion).await;
    let log = site.services.log();
    let lines: Vec<Value> =
        log.lines().filter(|line| !line.starts_with("---")).map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        lines
            .iter()
            .filter(|line| line["trace_id"] == trace && text(&line["message"]).starts_with("removed the finalizer"))
            .count(),
        2,
        "{log}"
    );
}

#[tokio::test]
async fn each_deletion_is_one_trace_across_four_processes_over_grpc() {
    each_deletion_is_one_trace(true, "grpc").await;
}

#[tokio::test]
async fn each_deletion_is_one_trace_in_one_process_over_http() {
    each_deletion_is_one_trace(false, "http/protobuf").await;
}

#[tokio::test]
async fn spans_are_exported_over_tls_with_both_protocols() {
    for protocol in ["grpc", "http/protobuf"] {
        let (collector, port) = (Collector::default(), Port::reserve().unwrap());
        collector.serve(&port);
        let front = TlsFront::before(&port.address()).await;
        let mut site = Setup { variables: exporting("", protocol), ..Setup::default() }.prepare().await;
        let authority = site.services.files.path.join("collector.crt");
        std::fs::write(&authority, &front.certificate).unwrap();
        site.services.variables.extend([
            ("OTEL_EXPORTER_OTLP_ENDPOINT".into(), format!("https://127.0.0.1:{}", front.port)),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE".into(), authority.display().to_string()),
        ]);
        let site = site.started().await;
        site.deploy("shop", &[config_map("a")]).await;
        collector.trace_with(&["unmoor-reconciler reconcile edge shop"]).await;
    }
}

#[tokio::test]
async fn a_collector_that_is_absent_or_never_answers_slows_nothing() {
    for (is_listening, protocol) in [(true, "grpc"), (true, "http/protobuf"), (false, "grpc")] {
        let port = Port::reserve().unwrap();
        let silent =
            if is_listening { Some(tokio::net::TcpListener::bind(port.address()).await.unwrap()) } else { None };
        // Work that waited for an export would outlast the test's patience, and the queue is full at once.
        let stalling =
            [("OTEL_EXPORTER_OTLP_TIMEOUT", "600000".to_owned()), ("OTEL_BSP_MAX_QUEUE_SIZE", "2".to_owned())];
        let site =
            Setup { variables: [exporting(&port.address(), protocol), stalling.into()].concat(), ..Setup::default() }
                .start()
                .await;
        let _unanswered = match &silent {
            Some(silent) => Some(tokio::time::timeout(PATIENCE, silent.accept()).await.unwrap().unwrap()),
            None => None,
        };
        site.deploy("shop", &config_maps(20)).await;
        site.tear_down("shop").await;
    }
}
