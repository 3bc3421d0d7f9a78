"""A loopback proxy that speaks HTTP and SOCKS5, wants a password, and knows only the names that it is given."""

import socket
from base64 import b64encode
from contextlib import suppress
from select import select
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import quote, urlsplit

USER, PASSWORD = "me", "hunter2@:/"


class ProxyServer(ThreadingTCPServer):
    def __init__(self, addresses):
        super().__init__(("127.0.0.1", 0), Handler)
        self.addresses, self.asked = addresses, []

    def url(self, scheme, password=PASSWORD):
        return f"{scheme}://{USER}:{quote(password, safe='')}@127.0.0.1:{self.server_address[1]}"


class Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        is_socks = self.request.recv(1, socket.MSG_PEEK) == b"\5"
        if not (wanted := self.socks() if is_socks else self.http()):
            return
        host, port, start = wanted
        self.server.asked.append(host)
        with suppress(OSError), socket.create_connection((self.server.addresses[host], port)) as far:
            far.sendall(start)
            while True:
                for source in select([self.request, far], [], [])[0]:
                    if not (chunk := source.recv(65536)):
                        return
                    (far if source is self.request else self.request).sendall(chunk)

    def http(self):
        method, target, _ = self.rfile.readline().decode().split()
        headers = b"".join(iter(self.rfile.readline, b"\r\n"))
        if b64encode(f"{USER}:{PASSWORD}".encode()) not in headers:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return None
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            return target.partition(":")[0], int(target.partition(":")[2]), b""
        url = urlsplit(target)
        start = f"{method} {target.partition(url.netloc)[2]} HTTP/1.1\r\nConnection: close\r\n".encode()
        return url.hostname, url.port, start + headers + b"\r\n"

    def socks(self):
        read = self.rfile.read

        def counted():
            return read(read(1)[0])

        read(1), counted()
        self.wfile.write(b"\5\2")
        read(1)
        is_known = (counted().decode(), counted().decode()) == (USER, PASSWORD)
        self.wfile.write(b"\1\0" if is_known else b"\1\1")
        if not is_known:
            return None
        host = counted().decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        port = int.from_bytes(read(2))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return host, port, b""
