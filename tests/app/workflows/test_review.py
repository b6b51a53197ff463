import numpy as np
from prediction_files import create_labelled_project, write_predictions

from scanmend import load_model
from scanmend.app.workflows.review import ItemReview, review_project, suggest_next_item


def test_review_counts_missing_prediction_as_miss(tmp_path, scan_directory):
    project = create_labelled_project(scan_directory)
    model = load_model(write_predictions(tmp_path / "partial", "artefacts", "a"), "artefacts", project)
    reviews, _ = review_project(project, model)
    assert {item.name: entry.score for item, entry in reviews.items()} == {"a.png": 1, "b.png": 0}


def test_suggest_next_item_weights_uncertainty_by_novelty():
    def create_review(uncertainty, position):
        return ItemReview(uncertainty, np.array([position]), None, False)

    reviews = {"approved": create_review(1, 0), "duplicate": create_review(0.9, 0.01), "novel": create_review(0.3, 1)}
    assert suggest_next_item(reviews | {"certain": create_review(0, 2)}, {"approved"}) == "novel"
