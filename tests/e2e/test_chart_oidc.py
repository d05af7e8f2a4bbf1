"""What Helm makes of the values for OpenID Connect. test_oidc.py runs the result."""

import json

import pytest

from tests.support.chart import (
    CHART,
    OIDC,
    RELEASE,
    helm,
    of_console,
    of_kind,
    pod_of,
    render,
    with_console,
)

INGRESS = {"enabled": True, "host": "billing.example", "tlsSecretName": "billing"}
TOKEN = {"authToken": {"secretName": "token"}}


def with_proxy(**settings):
    return {"oidc": OIDC | {"proxy": OIDC["proxy"] | settings}}


def options_of(container):
    return dict(argument.partition("=")[::2] for argument in container["args"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"oidc": OIDC | {"issuer": "http://idp.example"}}, "oidc.issuer must be an https URL"),
        ({"oidc": OIDC | {"issuer": "https://me:s3cr3t@idp.example"}}, "with no user, password or query"),
        ({"oidc": OIDC | {"issuer": ""}}, "oidc has no effect without oidc.issuer"),
        ({"oidc": OIDC | {"staffGroups": []}}, "would admit nobody"),
        ({"oidc": OIDC | {"ca": "ca.crt"}}, "certificates in PEM"),
        ({"oidc": OIDC, "allowAnonymous": True}, "only one of allowAnonymous and oidc.issuer"),
        ({"oidc": OIDC, "service": {"port": 4180}}, "the port of oidc.proxy"),
        ({"extraArgs": ["--staff-group=a"]}, "use the value oidc.staffGroups"),
        (with_proxy(scopes=["email"]), "must have openid"),
        (with_proxy(refresh="12h"), "/oidc/proxy/refresh"),
        (with_proxy(extraArgs=["--client-secret=s3cr3t"]), "would show a secret"),
        (with_proxy(extraEnv=[{"name": "OAUTH2_PROXY_COOKIE_SECRET", "value": "s3cr3t"}]), "show a secret"),
        (with_proxy(secretName="", extraArgs=["--banner=-"]), "no proxy runs without"),
        ({"console": {"oidc": OIDC}}, "no effect without console.enabled"),
        (with_console(oidc=OIDC | {"clientId": ""}), "needs console.oidc.clientId"),
        (with_console(oidc=OIDC, service={"targetPort": "other"}), "cannot name another"),
        (with_console(oidc=OIDC, ingress=INGRESS | {"path": "/billing"}), "needs a host of its own"),
        (with_console(oidc=OIDC, kubernetesTokens=True, **TOKEN), "cannot go with console.authToken"),
    ],
)
def test_contradictory_values_are_refused(tmp_path, values, message):
    result = helm(tmp_path, "template", RELEASE, CHART, values=values)

    assert result.returncode == 1
    assert message in result.stderr
    assert "s3cr3t" not in result.stderr


@pytest.mark.parametrize(
    ("own", "others"),
    [({}, []), ({"kubernetesTokens": True}, ["--auth-kubernetes"]), (TOKEN, ["--auth-token-file"])],
)
def test_beside_oidc_the_console_has_only_the_way_in_that_it_is_given(tmp_path, own, others):
    values = with_console(oidc=OIDC, **own) | {"authToken": {"secretName": "of-prometheus"}}

    pod = pod_of(of_console(render(tmp_path, **values)))["spec"]

    assert [option for option in options_of(pod["containers"][0]) if option.startswith("--auth")] == others
    assert pod.get("automountServiceAccountToken", True) == ("kubernetesTokens" in own)
    assert "of-prometheus" not in json.dumps(pod)


@pytest.mark.parametrize(
    ("entrance", "scheme", "listener"),
    [
        ({"route": {"enabled": True}}, "HTTPS", "--https-address"),
        ({"ingress": INGRESS}, "HTTP", "--http-address"),
    ],
)
def test_the_consoles_service_leads_only_to_the_proxy(tmp_path, entrance, scheme, listener):
    items = of_console(render(tmp_path, **with_console(oidc=OIDC, **entrance)))

    console, proxy = pod_of(items)["spec"]["containers"]
    [port], options = proxy["ports"], options_of(proxy)
    [served] = of_kind("Service", items)[0]["spec"]["ports"]
    [rule] = of_kind("NetworkPolicy", items)[0]["spec"]["ingress"]
    assert (served["name"], served["targetPort"]) == (scheme.lower(), port["name"])
    assert rule["ports"] == [{"protocol": "TCP", "port": port["name"]}]
    assert options[listener] == f":{port['containerPort']}"
    assert options["--upstream"] == f"{scheme.lower()}://127.0.0.1:8080"
    assert int(options["--upstream-timeout"].removesuffix("s")) > 200
    assert {proxy[probe]["httpGet"]["scheme"] for probe in ("livenessProbe", "readinessProbe")} == {scheme}
    assert proxy["securityContext"] == console["securityContext"]
    assert [mount["name"] for mount in proxy["volumeMounts"]] == ["tls"] * (scheme == "HTTPS")


def test_the_exporter_is_scraped_past_its_proxy(tmp_path):
    oidc = OIDC | {"clientId": 20261225, "extraAudiences": ["script"]}

    items = render(tmp_path, oidc=oidc, serviceMonitor={"enabled": True}, shadow=True)

    exporter, _ = pod_of(items)["spec"]["containers"]
    assert {"--auth-kubernetes", "--oidc-audience=20261225", "--oidc-audience=script"} < set(exporter["args"])
    ports = of_kind("Service", items)[0]["spec"]["ports"]
    assert {port["name"]: port["targetPort"] for port in ports} == {
        "metrics": "metrics",
        "sign-in": "sign-in",
    }
    [rule] = of_kind("NetworkPolicy", items)[0]["spec"]["ingress"]
    assert [port["port"] for port in rule["ports"]] == ["metrics", "sign-in"]


def test_without_a_secret_there_are_bearer_tokens_and_no_proxy(tmp_path):
    [exporter] = pod_of(render(tmp_path, **with_proxy(secretName="")))["spec"]["containers"]

    assert options_of(exporter)["--oidc-issuer"] == OIDC["issuer"]
