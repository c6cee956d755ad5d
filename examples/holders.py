"""Asks a collector who held each process's memory at its peak. See docs/scripting.md."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import grpc
import query_pb2 as api
from query_pb2_grpc import QueryServiceStub

DEADLINE_SECONDS = 60


def processes(query: QueryServiceStub) -> Iterator[api.Process]:
    """Every process with its findings, which a listing leaves out."""
    request = api.ListProcessesRequest()
    while True:
        page = query.ListProcesses(request, timeout=DEADLINE_SECONDS)
        for listed in page.processes:
            # A PID can come again, and an id cannot.
            which = api.GetProcessRequest(process=api.ProcessSelector(id=listed.id))
            yield query.GetProcess(which, timeout=DEADLINE_SECONDS).process
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def printable(text: str) -> str:
    """Names come from other people's programs, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def place(frame: api.Frame) -> str:
    return printable(f"{frame.function} at {Path(frame.file).name}:{frame.line}")


def show(process: api.Process) -> None:
    name = printable(Path(process.executable).name)
    for peak in process.peaks:
        where = "the host" if peak.host else f"device {peak.device}"
        print(f"{name} (pid {process.pid}): peak of {peak.bytes} bytes on {where}")
        for holder in peak.holders:
            print(f"  {holder.bytes} held by {printable(holder.name)}")
    for finding in process.findings:
        kind = api.FindingKind.Name(finding.kind)
        print(f"  {kind}: {finding.bytes} bytes, {place(finding.call_site)}")


def main() -> None:
    endpoint = os.environ.get("SYCLSCOPE_ENDPOINT", "")
    if not endpoint.startswith("unix:"):
        sys.exit('name the collector\'s socket first: eval "$(syclscope env)"')
    options = [
        # By default it is the socket's path, which is no host name and is refused.
        ("grpc.default_authority", "localhost"),
        ("grpc.max_receive_message_length", -1),
    ]
    with grpc.insecure_channel(endpoint, options) as channel:
        try:
            for process in processes(QueryServiceStub(channel)):
                show(process)
        except grpc.RpcError as error:
            sys.exit(f"cannot ask {endpoint}: {error.details()}")


if __name__ == "__main__":
    main()
