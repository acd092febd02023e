"""Whatever a client edits, and in whichever order, the figures are pycocotools'."""

import copy
import pickle
import random

import numpy as np
import pytest

from tests.drop_in_support import Scene, assert_indistinguishable, finish

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


class Client:
    """Each method whose name starts with `do_` is one thing that might happen next."""

    def __init__(self, api, scene, seed):
        self.api, self.scene, self.rng, self.seen = api, scene, random.Random(seed), []
        self.truth = api.COCO(scene.truth_path)
        self.do_load_results()
        self.evaluator = api.COCOeval(self.truth, self.results, scene.iou_type)

    def some(self, records):
        records = list(records)
        return self.rng.sample(records, (len(records) + 2) // 3)

    def do_load_results(self):
        self.rows = self.scene.results
        self.rows = [row for row in self.rows if row["image_id"] in self.truth.imgs]
        is_whole = len(self.rows) == len(self.scene.results) and self.rng.random() < 0.4
        self.results = self.truth.loadRes(self.scene.results_path if is_whole else self.rows)
        if hasattr(self, "evaluator"):
            self.evaluator.cocoDt = self.results

    def do_edit_own_list(self):
        for row in self.some(self.rows):
            choice = self.rng.randrange(3)
            if choice == 0:
                row["score"] = self.rng.random()
            elif choice == 1:
                row["area"] = self.rng.choice([10, 2000, 20000])
            else:
                row["bbox"] = [0, 0, 96, 96]

    def do_edit_results(self):
        for record in self.some(self.results.anns.values()):
            record["category_id"] = self.rng.choice(sorted(self.truth.cats))
            record["note"] = record.pop("iscrowd", None)

    def do_edit_objects(self):
        for record in self.some(self.truth.dataset["annotations"]):
            record["iscrowd"], record["area"] = self.rng.randrange(2), self.rng.choice([9, 5000])
            record["category_id"] = self.rng.choice(sorted(self.truth.cats))

    def do_edit_through_a_shallow_copy(self):
        for record in self.some(copy.copy(self.truth).anns.values()):
            record["iscrowd"] = 1

    def do_replace_in_the_index(self):
        for id_ in self.some(self.truth.anns):
            self.truth.anns[id_] = {**self.truth.anns[id_], "area": 3000}

    def do_drop_from_the_index(self):
        side = self.rng.choice([self.truth, self.results])
        side.imgToAnns = {image: records[1:] for image, records in side.imgToAnns.items()}

    def do_drop_from_the_dataset(self):
        self.truth.dataset["annotations"] = self.truth.dataset["annotations"][1:]

    def do_assign_a_dataset(self):
        self.truth.dataset = self.scene.truth
        del self.truth.dataset["annotations"][::3]

    def do_index(self):
        self.rng.choice([self.truth, self.results]).createIndex()

    def do_choose_images(self):
        self.evaluator.params.imgIds = self.rng.sample(sorted(self.truth.imgs), 4)

    def do_choose_classes(self):
        self.evaluator.params.catIds = self.rng.sample(sorted(self.truth.cats), 2)

    def do_copy(self):
        parts = self.truth, self.results, self.rows, self.evaluator
        parts = self.rng.choice([copy.deepcopy, lambda all_: pickle.loads(pickle.dumps(all_))])(
            parts
        )
        self.truth, self.results, self.rows, self.evaluator = parts

    def do_evaluate(self):
        self.evaluator.evaluate()
        if self.rng.random() < 0.5:  # This comes too late to count.
            self.rng.choice([self.do_edit_objects, self.do_edit_own_list])()
        if self.rng.random() < 0.4:
            self.edit_entries(self.evaluator.evalImgs)
        self.seen.append(finish(self.evaluator, evaluate=False))

    def edit_entries(self, entries):
        for place in self.some(place for place, entry in enumerate(entries) if entry is not None):
            entry, choice = entries[place], self.rng.randrange(4)
            if choice == 0:
                entries[place] = None
            elif choice == 1:
                entry["dtScores"] = [self.rng.random() for _ in entry["dtScores"]]
            elif choice == 2:
                entry["dtMatches"][3:] = 0
            else:
                entry.update(gtIgnore=np.zeros(9))


ACTIONS = sorted(name for name in vars(Client) if name.startswith("do_"))


@pytest.mark.parametrize("seed", range(40))
def test_any_sequence_of_edits(tmp_path, seed):
    scene = Scene.random(tmp_path, seed, "segm" if seed % 4 == 3 or seed % 8 == 2 else "bbox")
    actions = random.Random(seed).choices([*ACTIONS, "do_evaluate"], k=1 + seed % 7)

    def client(api):
        own = Client(api, scene, seed)
        for action in (*actions, "do_evaluate"):
            getattr(own, action)()
        return own.seen

    assert_indistinguishable(client)


def test_areas_that_the_client_restores_in_its_own_list_count(tmp_path):
    scene = Scene.random(tmp_path, 4)

    def client(api):
        truth, rows = api.COCO(scene.truth_path), [{**row, "area": 5} for row in scene.results]
        evaluator = api.COCOeval(truth, truth.loadRes(rows), "bbox")
        before = finish(evaluator)
        for row in rows:
            row["area"] = 5
        rows.clear()
        return before, finish(evaluator)

    assert_indistinguishable(client)


def test_boxes_that_are_removed_after_loading_still_give_the_areas(tmp_path):
    scene = Scene.random(tmp_path, 3, "segm")

    def client(api):
        truth, rows = api.COCO(scene.truth_path), scene.results
        results = truth.loadRes(rows)
        for row in rows:
            del row["bbox"]
        figures = [finish(api.COCOeval(truth, results, "segm"))]
        return figures, finish(api.COCOeval(truth, truth.loadRes(rows), "segm"))

    assert_indistinguishable(client)


@pytest.mark.parametrize("side", ["cocoGt", "cocoDt"])
def test_image_sizes_count_whichever_side_they_are_edited_through(tmp_path, side):
    scene = Scene.random(tmp_path, 3, "segm")
    truth = scene.truth
    for image in truth["images"]:
        image["height"] = 1
    scene = Scene(tmp_path, truth, scene.results, "segm")

    def client(api):
        evaluator = scene.evaluator(api)
        for image in getattr(evaluator, side).imgs.values():
            image["height"] = 240
        return finish(evaluator)

    assert_indistinguishable(client)


def test_edits_to_the_arrays_reach_the_summary(tmp_path):
    scene = Scene.random(tmp_path, 4)

    def client(api):
        evaluator = scene.evaluator(api)
        finish(evaluator)
        evaluator.eval["precision"][:, :, 1] = -1
        evaluator.summarize()
        return evaluator.stats

    assert_indistinguishable(client)
