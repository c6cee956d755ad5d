"""Puts as much of ClickHouse's HTTP interface in front of chdb as syclscope uses."""

import email
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

# The engine takes a shard with its own port for itself, and connects to nothing.
Path(
    "config.xml"
).write_text("""<clickhouse><tcp_port>1</tcp_port><remote_servers><syclscope>
<shard><replica><host>127.0.0.1</host><port>1</port></replica></shard>
</syclscope></remote_servers></clickhouse>""")
session = Session("data?config-file=config.xml")


def answer(parameters, content_type, body):
    session.query(f"USE `{parameters.pop('database', 'default')}`")
    query = parameters.pop("query", "")
    parameters.pop("wait_end_of_query", None)
    if content_type.startswith("multipart/"):
        form = email.message_from_bytes(
            f"Content-Type: {content_type}\r\n\r\n".encode() + body
        )
        for part in form.get_payload():
            name = part.get_param("name", header="content-disposition")
            columns = parameters.pop(f"{name}_structure")
            form_of_rows = parameters.pop(f"{name}_format")
            rows = part.get_payload(decode=True).decode()
            session.query(f"DROP TEMPORARY TABLE IF EXISTS {name}")
            session.query(f"CREATE TEMPORARY TABLE {name} ({columns})")
            session.query(f"INSERT INTO {name} FORMAT {form_of_rows}\n{rows}")
        body = b""
    for setting, value in parameters.items():
        session.query(f"SET {setting} = {value}")
    return session.query(f"{query}\n{body.decode()}", "TSV").bytes()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            status = 200
            text = answer(parameters, self.headers.get("Content-Type", ""), body)
        except RuntimeError as error:
            status, text = 500, str(error).encode()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text)


HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
