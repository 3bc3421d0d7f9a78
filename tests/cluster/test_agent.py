"""A search as Jobs whose networks are timed by an agent in a pod of its own."""

from tests.cluster.namespace import until

AGENTS = "app.kubernetes.io/component=agent"


def test_a_search_waits_for_its_agent_and_survives_the_deletion_of_the_agents_pod(cluster):
    cluster.submit("timed", space={"nodes": [3, 4]}, limits={"latency_ms": 20}, latency={"agent": True})
    until(lambda: "timing agent" in str(cluster.json("status", "timed")["waiting"]))
    cluster.nasflow("agent", cluster.address("timed"), "--node-selector", "kubernetes.io/os=linux")
    (first,) = until(lambda: cluster.running(AGENTS))
    assert first["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}
    until(lambda: "timed a network" in cluster.kubectl("logs", first["metadata"]["name"]), pause=0.1)
    cluster.kubectl("delete", "pod", first["metadata"]["name"], "--grace-period=0", "--force")
    second = until(lambda: cluster.running(AGENTS))[0]
    until(lambda: "timed a network" in cluster.kubectl("logs", second["metadata"]["name"]))
    status = cluster.json("status", "timed", "--wait")
    assert 0 < status["winner"]["latency_ms"] <= 20 and "onnxruntime" in status["timed_on"]
    cluster.assert_nothing_is_left()
