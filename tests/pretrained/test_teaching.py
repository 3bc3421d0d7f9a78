"""Feature distillation: the teacher's maps, the loss, and the classifier that a taught network ends with."""

import pytest
import torch
from torch.nn import functional

import nasflow
from nasflow.spaces.pretrained import teacher_maps
from nasflow.spaces.pretrained.teaching import FeatureTeacher
from nasflow.tasks.images.augmentation import Views
from nasflow.tasks.images.distillation import Distillation
from nasflow.tasks.images.settings import ImageTraining
from nasflow.training.hooks import CheckpointHooks
from nasflow.training.loop import stepper
from tests.helpers import DEVICES, Simulation, make_spec, trained
from tests.pretrained.test_networks import fine_tuner

TAUGHT = {"feature_distillation": 20, "crop": 0.2, "flip": True, "batch_size": 16, "optimiser": "adamw", "lr": 0.002}


def taught(tuner, genotype="resnet@32:1-10-100", **keys):
    torch.manual_seed(0)
    trainable = tuner.trainable(genotype, tuner.task.training(TAUGHT | keys))
    return trainable, tuner.scorer(trainable, CheckpointHooks())


def run_epochs(trainable, epochs):
    """Train, and return each epoch's total loss."""
    (step, advance), losses = stepper(trainable), []
    for _ in range(epochs):
        step.begin_epoch([0.002] * trainable.per_epoch)
        for position in range(trainable.per_epoch):
            trainable.feed(position)
            advance()
        losses.append(step.total_loss.item())
    return losses


def test_the_teacher_is_the_largest_whole_backbone_whatever_the_limits(spec, tmp_path):
    own = spec("resnet", "mobilenet", limits={"params": 30_000})
    assert Simulation(tmp_path, own).manifest.spec.space.feature_teacher(TAUGHT) == "mobilenet@48:1-11-11111-1111"


def test_a_view_shows_the_same_part_of_a_photo_and_of_its_coarse_map():
    torch.manual_seed(0)
    rows, columns = torch.meshgrid(torch.linspace(0, 1, 64), torch.linspace(0, 1, 96), indexing="ij")
    photos = torch.stack([rows, columns]).expand(50, -1, -1, -1)
    views = Views.drawn(50, ImageTraining(crop=0.2, flip=True, flip_vertical=True), photos.device)
    seen = functional.avg_pool2d(views.of_pixels(photos.permute(0, 2, 3, 1), (32, 48)).permute(0, 3, 1, 2), 16)
    assert (views.cut(functional.avg_pool2d(photos, 8), (2, 3)) - seen).abs().max() < 0.01
    assert seen.std(0).min() > 0.05, "the views differ by far more than that"


@pytest.mark.parametrize("has_distillation", [False, True])
def test_the_student_reads_the_views_that_its_targets_are_cut_by(spec, has_distillation):
    trainable, _ = taught(fine_tuner(spec()), shift=0)
    if has_distillation:
        trainable.distillation = Distillation(lambda views: torch.zeros(len(views), 3), (8, 8))
    seen, teacher = [], trainable.view_loss
    trainable.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    run_epochs(trainable, 1)
    assert torch.equal(teacher.rows, trainable.order[-1])
    expected = teacher.views.of_pixels(trainable.images.pixels[teacher.rows], trainable.images.size) / 255
    torch.testing.assert_close(seen[-1], expected.permute(0, 3, 1, 2))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("families", "student"),
    [(["resnet"], "resnet@48:1-10"), (["mobilenet", "vit"], "vit@32"), (["resnet", "uncut"], "resnet@32")],
)
def test_a_student_comes_nearer_to_the_teacher_and_keeps_no_part_of_it(spec, families, student, device):
    tuner = fine_tuner(spec(*families), device)
    trainable, finish = taught(tuner, student, feature_distillation=1000)
    losses = run_epochs(trainable, 8)
    assert sum(losses[-2:]) < 0.97 * sum(losses[:2])
    finish(True)
    tuner.space.module(student, tuner.task.dimensions, None).load_state_dict(trainable.model.state_dict())


def test_the_loss_is_the_cosine_distance_from_the_cut_maps(spec):
    trainable, _ = taught(fine_tuner(spec()), "resnet@48:1-10")
    teacher, rows = trainable.view_loss, torch.arange(16)
    teacher.maps = torch.randn(16, teacher.maps.shape[1], 4, 5)
    teacher.feed(rows)
    trainable.model(trainable.images.batch(rows, trainable.settings, teacher.views)[0])
    (own,) = teacher.last_outputs
    cut = (teacher.views.cut(teacher.maps, own.shape[2:]).movedim(1, 3) - teacher.mean) / teacher.std
    similarity = functional.cosine_similarity(teacher.projected(own.movedim(1, 3)), cut, 3)
    torch.testing.assert_close(teacher.loss(), 20 * (1 - similarity.mean()))


def test_photos_whose_maps_do_not_fit_are_learned_from_their_labels_alone(spec, monkeypatch):
    monkeypatch.setattr(teacher_maps, "MAX_MAP_BYTES", 1)
    monkeypatch.setattr(teacher_maps, "PART_PHOTOS", 16)
    trainable, finish = taught(fine_tuner(spec()))
    teacher, losses = trainable.view_loss, []
    for rows in (torch.arange(16), torch.arange(16, 32)):
        teacher.feed(rows)
        trainable.model(trainable.images.batch(rows, trainable.settings, teacher.views)[0])
        losses.append(teacher.loss().item())
    assert len(teacher.maps) == 16 and losses[0] > 0 == losses[1]
    assert finish(True) > 0.5


def test_the_finished_classifier_is_the_mean_of_four(spec):
    trainable, finish = taught(fine_tuner(spec()), freeze_statistics=True)
    run_epochs(trainable, 1)
    with torch.no_grad():
        own = finish._fitted(features := finish._training_features())
        classifiers = [own.outputs, trainable.model.classified, *finish.teacher.classifiers(features, finish._fitted)]
        expected = sum(classify(features) for classify in classifiers) / 4
        trainable.score = lambda split, left=iter([0.5, 0.9, 0.5]): next(left)  # noqa: B008
        assert finish(True) == 0.9
        torch.testing.assert_close(trainable.model.classified(features), expected, atol=1e-3, rtol=1e-3)


def test_a_worker_that_finds_the_maps_in_the_store_runs_no_teacher_and_trains_alike(spec):
    first, second = fine_tuner(spec("resnet", "mobilenet")), fine_tuner(spec("resnet", "mobilenet"))
    second.shared.store = first.shared.store
    for tuner in (first, second):
        tuner.backbone("resnet")
    assert run_epochs(taught(first)[0], 2) == run_epochs(taught(second)[0], 2)
    assert [tuner.backbone.cache_info().currsize for tuner in (first, second)] == [2, 1]


def test_a_teacher_whose_features_are_constant_gives_finite_targets():
    assert FeatureTeacher(torch.ones(4, 3, 2, 2), ImageTraining()).features.isfinite().all()


@pytest.mark.parametrize(("training", "weight"), [({}, 0), ({"feature_distillation": 4}, 4)])
def test_a_training_from_a_taught_model_has_a_teacher_only_if_it_asks(spec, tmp_path, training, weight):
    own = spec(training={"feature_distillation": 20, "epochs": 1}, final={"epochs": 1})
    trained(tmp_path / "first", own, "resnet@32")
    later = make_spec(data={"source": own.data.source}, start_from=str(tmp_path / "first"), training=training)
    assert trained(tmp_path / "later", later).ledger.winner.training["feature_distillation"] == weight
    provenance = nasflow.Search(tmp_path / "later").export(tmp_path / "model")["provenance"]
    assert provenance.get("feature_teacher") == (provenance["weights"] if weight else None)
    assert (tmp_path / "later/backbones").exists() == bool(weight)
