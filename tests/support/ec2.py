"""moto's EC2 on loopback, behind a front that counts calls and can refuse them."""

import re
import sys
from urllib.parse import parse_qs

import aiohttp
import boto3
from aiohttp import web

from tests.support.background import Background
from tests.support.processes import Process, eventually, free_port

KEYS = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing-s3cr3t"}


def start_moto(folder, port):
    moto = Process([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], folder / "moto.log")
    eventually(lambda: "Running on" in moto.log)
    return moto


class Ec2(Background):
    def __init__(self, moto_port):
        self.calls = []  # each action, with its region
        self.refuse = lambda action, region, body: None  # the code of an error to answer with
        self._moto, self._port = f"http://127.0.0.1:{moto_port}", free_port()
        self.environment = {**KEYS, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._port}"}

    def client(self, region="us-east-1", account=None):
        options = {"endpoint_url": self._moto, "region_name": region}
        keys = {name.lower(): value for name, value in KEYS.items()}
        if account:
            role = {"RoleArn": f"arn:aws:iam::{account}:role/any", "RoleSessionName": "test"}
            granted = boto3.client("sts", **options, **keys).assume_role(**role)["Credentials"]
            keys = {
                "aws_access_key_id": granted["AccessKeyId"],
                "aws_secret_access_key": granted["SecretAccessKey"],
                "aws_session_token": granted["SessionToken"],
            }
        return boto3.client("ec2", **options, **keys)

    def launch(self, cluster, size="m5.xlarge", *, region="us-east-1", account=None, **options):
        tags = [
            {
                "ResourceType": "instance",
                "Tags": [{"Key": f"kubernetes.io/cluster/{cluster}-infra", "Value": "owned"}],
            }
        ]
        launched = self.client(region, account).run_instances(
            ImageId="ami-12c6146b",
            InstanceType=size,
            MinCount=1,
            MaxCount=1,
            TagSpecifications=tags,
            **options,
        )
        return launched["Instances"][0]["InstanceId"]

    async def open(self):
        self._session = aiohttp.ClientSession()
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def close(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request):
        body = await request.text()
        action = parse_qs(body)["Action"][0]
        region = re.search(r"Credential=[^/]+/[0-9]+/([^/]+)/", request.headers["Authorization"])[1]
        self.calls.append((action, region))
        if code := self.refuse(action, region, body):
            error = f"<Error><Code>{code}</Code><Message>{KEYS['AWS_SECRET_ACCESS_KEY']}</Message></Error>"
            text = (
                f"<ErrorResponse>{error}</ErrorResponse>"
                if action == "AssumeRole"
                else f"<Response><Errors>{error}</Errors></Response>"
            )
            return web.Response(status=503 if code == "RequestLimitExceeded" else 403, text=text)
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        async with self._session.post(self._moto, data=body.encode(), headers=headers) as reply:
            return web.Response(status=reply.status, body=await reply.read())
