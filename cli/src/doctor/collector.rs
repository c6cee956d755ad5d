//! Whether the collector is there, answers, and lets us in.

use super::{Check, Status, Subject, variable, variables};
use crate::source::PATIENCE;
use anyhow::Result;
use std::io::{self, ErrorKind};
use syclscope_endpoint::secrets::{CA_VARIABLE, INGEST_TOKEN_VARIABLE, QUERY_TOKEN_VARIABLE};
use syclscope_endpoint::{ENDPOINT_VARIABLE, Endpoint, EndpointError};
use syclscope_proto::v1::ListProcessesRequest;
use syclscope_proto::v1::ingest_service_client::IngestServiceClient;
use syclscope_proto::v1::query_service_client::QueryServiceClient;
use tonic::Code;

const COLLECTOR: Subject = Subject("collector");

pub async fn check() -> Check {
    let endpoint = match Endpoint::from_env() {
        Ok(endpoint) => endpoint,
        Err(error) => return COLLECTOR.fault(error.to_string(), format!("correct {ENDPOINT_VARIABLE}, or unset it")),
    };
    let ask = async {
        match (send_nothing(&endpoint).await, query(&endpoint).await) {
            (Ok(()), Ok(())) => COLLECTOR.ok(format!("{endpoint} answers")),
            (Err(error), _) => failed(&endpoint, &error, INGEST_TOKEN_VARIABLE),
            // Only a warning, since a node that just runs programs may have no token for queries.
            (Ok(()), Err(error)) => {
                Check { status: Status::Warning, ..failed(&endpoint, &error, QUERY_TOKEN_VARIABLE) }
            }
        }
    };
    tokio::time::timeout(PATIENCE, ask).await.unwrap_or_else(|_| {
        COLLECTOR.fault(
            format!("{endpoint} does not answer, so journals will fill"),
            "see whether the collector is stopped or its disk hangs, and restart it",
        )
    })
}

/// Connects as a program would, but sends no process for the collector to store.
async fn send_nothing(endpoint: &Endpoint) -> Result<()> {
    let mut client = IngestServiceClient::new(endpoint.connect_to_ingest().await?);
    client.record(tonic::codegen::tokio_stream::empty()).await?;
    Ok(())
}

async fn query(endpoint: &Endpoint) -> Result<()> {
    let request = ListProcessesRequest { pid: Some(std::process::id()), ..Default::default() };
    QueryServiceClient::new(endpoint.connect().await?).list_processes(request).await?;
    Ok(())
}

fn failed(endpoint: &Endpoint, error: &anyhow::Error, token_variable: &str) -> Check {
    let status = error.downcast_ref::<tonic::Status>();
    let cause = status.map_or_else(|| error.root_cause().to_string(), |status| status.message().into());
    let is_wanted = variables::are_set() || variable(ENDPOINT_VARIABLE).is_some();
    let kind = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    let is_absent = matches!(kind, Some(ErrorKind::NotFound | ErrorKind::ConnectionRefused));
    let is_refused =
        status.is_some_and(|status| matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied));
    let remedy = match error.downcast_ref() {
        Some(EndpointError::InTheClear(_)) => return COLLECTOR.error(error),
        _ if is_absent && !is_wanted => {
            return COLLECTOR.ok(format!("none at {endpoint}, and `syclscope run` needs none"));
        }
        _ if is_absent => "start `syclscope collector`".into(),
        _ if kind == Some(ErrorKind::PermissionDenied) => {
            "ask its owner for access to the socket, or start a collector of your own".into()
        }
        _ if is_refused => format!("name the file that holds the collector's token in {token_variable}"),
        _ => format!("check {ENDPOINT_VARIABLE}, {token_variable} and, for https, the authority in {CA_VARIABLE}"),
    };
    COLLECTOR.fault(format!("cannot use {endpoint}: {cause}"), remedy)
}
