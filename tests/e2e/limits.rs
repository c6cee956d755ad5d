//! Past a limit a client gets a clear refusal, and the others go on.

use crate::harness::{Daemon, Sandbox, Spawned, eventually, json_of};
use crate::wire::{Wire, identity};
use serde_json::json;
use std::fs;
use syclscope_endpoint::Endpoint;
use syclscope_proto::FORMAT_VERSION;
use syclscope_proto::event::{Ended, Fact, MAX_BYTES, Stack, Text};
use syclscope_proto::packed::Packer;
use syclscope_proto::v1::Identity;
use syclscope_proto::v1::record_request::{Open, Step};
use tonic::body::Body;
use tonic::codegen::{Bytes, Service, http};
use tonic::{Code, Status};

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Status>, code: Code, words: &str) {
    let refusal = outcome.err().expect("it was taken");
    assert!(refusal.code() == code && refusal.message().contains(words), "{refusal:?}");
}

fn packed(fact: impl Fact, bytes: usize) -> Vec<u8> {
    let mut packer = Packer::default();
    packer.push_fact(1, 1, fact, &vec![1; bytes]);
    packer.finish()
}

fn with_limit<'a>(sandbox: &'a Sandbox, limit: &str) -> Daemon<'a> {
    fs::write(sandbox.path("c.toml"), format!("[limits]\n{limit}")).unwrap();
    Daemon::start(sandbox, &["--config", "c.toml"])
}

#[test]
fn what_is_too_large_or_malformed_is_refused_and_nothing_of_it_is_stored() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let open = |identity| Wire::open(&daemon.endpoint, identity);
    let mut bystander = open(identity(1)).unwrap();
    open(identity(2)).unwrap().allocate(3).unwrap();
    for (count, records, code, words) in [
        (1, vec![0; 5 << 20], Code::OutOfRange, "limit is: 4194304"),
        (1, packed(Text { id: 1 }, MAX_BYTES + 1), Code::InvalidArgument, "a string of over 32767 bytes"),
        (1, packed(Stack { id: 1 }, 8 * 1025), Code::InvalidArgument, "over 1024 frames"),
        (1, packed(Ended {}, 0), Code::InvalidArgument, "may not be sent"),
        (2, packed(Text { id: 1 }, 1), Code::InvalidArgument, "has 1 records, and says 2"),
        (1, vec![0xff; 40], Code::InvalidArgument, "malformed"),
    ] {
        assert_refused(open(identity(2)).unwrap().batch(count, records), code, words);
        bystander.allocate(1).unwrap();
    }
    for (claimed, words) in [
        (Identity { stream_id: "../roster".into(), ..identity(3) }, "32 hex digits"),
        (Identity { executable: "x".repeat(1025), ..identity(3) }, "over 1024 bytes"),
        (Identity { job_variables: [("HOME".into(), "/".into())].into(), ..identity(3) }, "not one of those listed"),
    ] {
        assert_refused(open(claimed), Code::InvalidArgument, words);
    }
    let newer = Step::Open(Open { format_version: 99, identity: Some(identity(3)) });
    assert_refused(Wire::connect(&daemon.endpoint).unwrap().send(newer), Code::FailedPrecondition, "format 99");

    // What is just within the limits is taken.
    bystander.batch(1, packed(Text { id: 1 }, MAX_BYTES)).unwrap();
    bystander.batch(1, packed(Stack { id: 1 }, 8 * 1024)).unwrap();
    daemon.wait_for(identity(1).pid, json!({"allocations": 6, "dropped_events": 0}));
    daemon.wait_for(identity(2).pid, json!({"allocations": 3, "events": 3, "dropped_events": 0}));
}

#[test]
fn a_compressed_message_is_never_unpacked() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox, &[]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // The client's library has no compression either, so the call is made by hand.
    let open = |number, encoding: &str| {
        let open = Step::Open(Open { format_version: FORMAT_VERSION, identity: Some(identity(number)) });
        let mut message = Vec::new();
        open.encode(&mut message);
        if encoding == "gzip" {
            fs::write(sandbox.path("message"), message).unwrap();
            message = sandbox.command("gzip").args(["-c", "message"]).output().unwrap().stdout;
        }
        let framed = [&[u8::from(encoding == "gzip")], &(message.len() as u32).to_be_bytes()[..], &message].concat();
        let request = http::Request::post("/syclscope.v1.IngestService/Record")
            .header("content-type", "application/grpc")
            .header("grpc-encoding", encoding);
        runtime.block_on(async {
            let mut channel = daemon.endpoint.parse::<Endpoint>().unwrap().connect_to_ingest().await.unwrap();
            std::future::poll_fn(|context| Service::<http::Request<Body>>::poll_ready(&mut channel, context))
                .await
                .unwrap();
            let body = Body::new(http_body_util::Full::<Bytes>::from(framed));
            let response = channel.call(request.body(body).unwrap()).await.unwrap();
            let refusal = Status::from_header_map(response.headers());
            http_body_util::BodyExt::collect(response.into_body()).await.unwrap();
            refusal.map_or(Ok(()), Err)
        })
    };
    assert_refused(open(1, "gzip"), Code::Unimplemented, "gzip");
    open(2, "identity").unwrap();
    crate::assert_has!(json_of(&mut daemon.cli(&["ps", "--json"])), {"processes": [{"pid": identity(2).pid}]});
}

#[test]
fn a_process_with_too_many_live_allocations_keeps_what_it_has_and_is_told() {
    let sandbox = Sandbox::new();
    let daemon = with_limit(&sandbox, "live_allocations = 100");
    let [mut greedy, mut modest] = [1, 2].map(|number| Wire::open(&daemon.endpoint, identity(number)).unwrap());
    greedy.allocate(101).unwrap();
    assert_refused(greedy.allocate(1), Code::ResourceExhausted, "limit of 100 live allocations");
    modest.allocate(100).unwrap();
    let process = daemon.wait_for(identity(1).pid, json!({"allocations": 101}));
    assert!(process["notes"].to_string().contains("Later events were refused"));
}

#[test]
fn connections_and_processes_are_limited_until_one_ends() {
    for (limit, words) in [("connections = 2", "takes 2 connections"), ("processes = 2", "takes 2 running processes")] {
        let sandbox = Sandbox::new();
        let daemon = with_limit(&sandbox, limit);
        let open = |number| Wire::open(&daemon.endpoint, identity(number));
        let [mut stays, mut leaves] = [1, 2].map(|number| open(number).unwrap());
        assert_refused(open(3), Code::ResourceExhausted, words);
        stays.allocate(1).unwrap();
        leaves.send(Step::Close(Default::default())).unwrap();
        drop(leaves);
        eventually(|| open(3).ok());
    }
}

#[test]
fn queries_are_limited_and_ingest_goes_on() {
    let sandbox = Sandbox::new();
    let daemon = with_limit(&sandbox, "queries = 1");
    let mut wire = Wire::open(&daemon.endpoint, identity(1)).unwrap();
    wire.allocate(1).unwrap();
    let mut follow = daemon.grpcurl(&["-d", r#"{"follow": true}"#], "syclscope.v1.QueryService/StreamEvents");
    let mut follower = Spawned(follow.stdout(std::process::Stdio::piped()).spawn().unwrap());
    std::io::Read::read_exact(follower.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let said = String::from_utf8(daemon.cli(&["ps"]).output().unwrap().stderr).unwrap();
    assert!(said.contains("takes 1 queries at once"), "{said}");
    wire.allocate(1).unwrap();
    drop(follower);
    eventually(|| daemon.cli(&["ps"]).output().unwrap().status.success().then_some(()));
}
