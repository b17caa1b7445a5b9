"""A real nginx on loopback, in a tunnel's or a load balancer's place."""

import contextlib
import socket
import subprocess
import time

from support import require

_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    upstream merkwerk {{ {servers} }}
    server {{
        listen 127.0.0.1:{port} {ssl};
        {more}
        location / {{
            proxy_pass http://merkwerk;
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_set_header Host $http_host;
            proxy_set_header CF-Connecting-IP 203.0.113.7;
            proxy_set_header X-Forwarded-For 203.0.113.7;
            proxy_set_header X-Forwarded-Proto {scheme};
        }}
    }}
}}
"""


def certificate(folder):
    """Self-signed, for 127.0.0.1. Its key lies beside it."""
    require("openssl")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", folder / "key.pem"]
    subprocess.run([*command, "-out", folder / "cert.pem"], check=True, capture_output=True)
    return folder / "cert.pem"


@contextlib.contextmanager
def proxying(folder, port, *bases, tls=None, more="", scheme="https"):
    """`tls` is a `certificate`, and `more` holds further directives."""
    require("nginx")
    servers = " ".join(f"server {base.removeprefix('http://')} max_fails=0;" for base in bases)
    if tls:
        more += f" ssl_certificate {tls}; ssl_certificate_key {tls.with_name('key.pem')};"
    config = folder / "nginx.conf"
    values = {"servers": servers, "ssl": "ssl" * bool(tls), "more": more, "scheme": scheme}
    config.write_text(_CONFIG.format(port=port, **values))
    with subprocess.Popen(["nginx", "-e", "stderr", "-p", folder, "-c", config]) as nginx:
        try:
            while nginx.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield
        finally:
            nginx.terminate()
