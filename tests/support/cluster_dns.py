"""The exporter's command, with a stand-in for a cluster's DNS and Service proxy, which cannot run here.

Usage: python -P cluster_dns.py NAME:PORT LOOPBACK_PORT ARGUMENT...
"""

import socket
import sys

from exporter.cli.main import main

if __name__ == "__main__":
    service, target_port = sys.argv.pop(1), int(sys.argv.pop(1))
    look_up = socket.getaddrinfo

    def look_up_in_cluster(host, port, *arguments, **options):
        if f"{host}:{port}" == service:
            host, port = "127.0.0.1", target_port
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "no such Service")
        return look_up(host, port, *arguments, **options)

    socket.getaddrinfo = look_up_in_cluster
    main()
