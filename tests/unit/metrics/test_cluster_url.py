import pytest

from exporter.metrics.cluster_url import ClusterUrl
from exporter.model.clusters import HostedCluster
from exporter.model.shard import Shard


def test_a_clusters_text_is_encoded_and_never_read_as_a_field():
    url = ClusterUrl.parse("https://s{shard}.example/{namespace}/{name}?id={id}")

    found = url.of(HostedCluster("a b", "{id}", id='../é&"#'), Shard(2, 3))

    assert found == "https://s2.example/a%20b/%7Bid%7D?id=..%2F%C3%A9%26%22%23"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("billing.example/{id}", "http or https"),
        ("https://billing.example/a b/{id}", "without spaces"),
        ("https://billing.example", "must name the cluster"),
        ("https://billing.example/{account}/{id}", "the only fields"),
        ("https://me:secret@billing.example/{id}", "no user or password"),
    ],
)
def test_a_template_that_gives_no_good_link_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        ClusterUrl.parse(text)
