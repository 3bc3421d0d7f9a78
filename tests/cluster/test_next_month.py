"""Going on from a model as Jobs. Only the submitter has that model, so pods must get its weights from the store."""

from tests.helpers import make_spec, trained


def test_pods_go_on_from_a_model_with_costs_and_then_train_for_longer(cluster, tmp_path):
    earlier = trained(tmp_path, make_spec(final={"epochs": 4}), "1", steps=3).ledger.results[0]
    keys = {"start_from": str(tmp_path), "confusion_costs": {"3": {"8": 5}}, "data": {"source": "digits"}}
    # At this rate nothing is learnt, so only the earlier weights can give a good score.
    keys |= {"space": {"kind": "genetic"}, "training": {"lr": 1e-9}, "grid": {}}
    for epochs in (1, 2):
        cluster.submit("next-month", final={"epochs": epochs}, **keys)
        status = cluster.json("status", "next-month", "--wait")
        assert (status["metric"], status["winner"]["training"]["epochs"]) == ("weighted_accuracy", epochs)
        assert status["winner"]["test"] > earlier.test - 0.05 > 0.8
