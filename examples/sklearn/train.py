"""Cross-validates a support vector machine, and reports its accuracy and its number of support vectors."""

import json
import os
import sys

import joblib
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

images, labels = load_digits(return_X_y=True)
model = SVC(**json.loads(sys.argv[1]))
accuracy = cross_val_score(model, images / 16, labels, cv=3).mean()
joblib.dump(model.fit(images / 16, labels), os.path.join(os.environ["NASFLOW_OUTPUT"], "model.joblib"))

with open(os.environ["NASFLOW_METRICS"], "a") as file:
    print(json.dumps({"accuracy": accuracy, "support_vectors": len(model.support_)}), file=file)
