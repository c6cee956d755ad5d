//! The commands that read: `ps`, `show` and `events`.

use crate::args::{EventsArgs, ShowArgs, SourceArgs};
use crate::source::Source;
use crate::view::{self, summary::Detail};
use anyhow::{Result, ensure};
use std::io::{self, BufWriter, Write};
use syclscope_proto::v1::process_selector::By;
use syclscope_proto::v1::{Process, ProcessSelector, StreamEventsRequest};

pub async fn ps(args: SourceArgs) -> Result<()> {
    let mut processes = Source::find(args.data_dir.as_deref()).await?.list(None).await?;
    processes.sort_by_key(|process| process.start_unix_micros);
    print_processes(&args, &processes, view::processes::table)
}

pub async fn show(ShowArgs { pid, source: args }: ShowArgs) -> Result<()> {
    let mut source = Source::find(args.data_dir.as_deref()).await?;
    let listed = source.list(pid).await?;
    if let Some(pid) = pid {
        ensure!(!listed.is_empty(), "no recorded process has PID {pid}; `syclscope ps` lists them");
    }
    print_processes(&args, &source.in_full(listed).await?, |processes| {
        processes.iter().map(|process| view::summary::of(process, Detail::Full)).collect::<Vec<_>>().join("\n")
    })
}

fn print_processes(args: &SourceArgs, processes: &[Process], as_text: impl Fn(&[Process]) -> String) -> Result<()> {
    if args.json {
        io::stdout().write_all(&view::json(processes)?)?;
    } else if processes.is_empty() {
        crate::say("no process has been recorded here");
    } else {
        io::stdout().write_all(as_text(processes).as_bytes())?;
    }
    Ok(())
}

pub async fn events(args: EventsArgs) -> Result<()> {
    let mut source = Source::find(args.source.data_dir.as_deref()).await?;
    ensure!(source.is_live || !args.follow, "--follow needs a running collector");
    let request = StreamEventsRequest {
        process: args.pid.map(|pid| ProcessSelector { by: Some(By::Pid(pid)) }),
        skip_history: args.new,
        follow: args.follow,
        kinds: args.kind,
        buffer_id: args.buffer,
    };
    let mut responses = source.client.stream_events(request).await?.into_inner();
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
    while let Some(response) = responses.message().await? {
        for event in &response.events {
            if args.source.json {
                serde_json::to_writer(&mut out, event).map_err(io::Error::from)?;
                writeln!(out)?;
            } else {
                view::events::write_line(&mut out, event)?;
            }
        }
        out.flush()?;
    }
    Ok(())
}
