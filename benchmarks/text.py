"""Free text, from a column of strings to predictions, beside a tuned TF-IDF pipeline.

    Rscript benchmarks/real_tables.R
    python benchmarks/text.py [CORPUS]...

Both fit 70% of a corpus's distinct texts, and are judged on the rest. scikit-learn chooses C, and
whether to use pairs of words, by the log-loss of five folds.
"""

import sys
import warnings
from pathlib import Path

import pandas as pd
from measure import best_time
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss

import ogive

HERE = Path(__file__).parent
CORPORA = {"messages": HERE.parent / "examples/messages.csv"}
CORPORA |= {name: HERE / f"data/{name}.csv" for name in ("reviews", "titles", "tweets", "novels")}


def by_ogive(train, test):
    return ogive.fit("target", train, text="text").predict_proba(test)


def by_scikit_learn(train, test):
    candidates = []
    for longest in (1, 2):
        vectoriser = TfidfVectorizer(ngram_range=(1, longest), min_df=2, sublinear_tf=True)
        model = LogisticRegressionCV(Cs=[0.3, 1, 3, 10, 30, 100, 300], scoring="neg_log_loss")
        model.fit(vectoriser.fit_transform(train.text), train.target)
        score = next(iter(model.scores_.values())).mean(axis=0).max()
        candidates.append((score, vectoriser, model))
    _, vectoriser, model = max(candidates, key=lambda candidate: candidate[0])
    return model.predict_proba(vectoriser.transform(test.text))


def compare(name):
    table = pd.read_csv(CORPORA[name]).rename(columns={"label": "target"})
    table = table.dropna().drop_duplicates("text").sample(frac=1, random_state=0)
    table["target"] = pd.factorize(table.target, sort=True)[0]
    train, test = table[: len(table) * 7 // 10], table[len(table) * 7 // 10 :]
    seconds, ours = best_time(lambda: by_ogive(train, test))
    peer_seconds, theirs = best_time(lambda: by_scikit_learn(train, test), repeats=1)
    losses = " | ".join(f"{log_loss(test.target, p):.3f}" for p in (ours, theirs))
    print(
        f"| `{name}` | {len(train):,} | {losses} | {seconds:.2f} | {peer_seconds / seconds:.0f} |"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    for corpus in sys.argv[1:] or CORPORA:
        compare(corpus)
