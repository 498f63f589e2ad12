"""Without `positive`, the words of the two classes say whose odds are modelled."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import ogive
from ogive.methods.preparation.target_classes import positive_class

EVENT_AND_OTHER = """
    yes/no, Y/n, TRUE/FALSE, 1/0, 1/2, Yes (confirmed)/unsure, yes/zero
    case/control, Cases/Controls, died/survived, DEAD/alive, death/transplant, relapse/remission
    died/recovered, malignant/normal, abnormal/normal, Demented/Nondemented, infected/uninfected
    disease present/disease absent, cancer death/cancer survivor, dead/alive with disease
    default/paid, Charged Off/Fully Paid, charged_off/current, ChargedOff/Current, bad/good
    WRITE-OFF/settled, fraud/legit, late/on time, high risk/low risk, defaulter/payer
    churned/stayed, Attrited Customer/Existing Customer, left/stayed, converted/visitor
    clicked/ignored, cancelled/renewed, no-show/show, spam/text, phishing/website
    fail/pass, defective/ok, anomaly/regular, failure/running, NOK/OK, success/failure, won/lost
    drug/placebo, aspirin/none, asthma/healthy, low/normal, flood/no, arrhythmia/Normal beat
    default/no_default, fraud/not fraud, fraud/nonfraud, Churn/NoChurn, churn/didn't churn
    recurrence-events/no-recurrence-events, disease/disease-free, error/errorless, hail/no hail
    gluten/gluten-free, drinker/non-drinker, drinker/nondrinker, insured/uninsured, agree/disagree
    active/inactive, adopted/not adopted, asthma/without asthma, birth/never gave birth
    unhealthy/healthy, did not survive/survived, unpaid/paid, not fully paid/fully paid
    non-performing/performing, positive/negative control
    male/female, right/left, low/high, dog/cat, b/a, 3/2, 0/-1, union/private, Dole/Clinton
    later/earlier, paid/free, november/may, showcase/gallery
"""


@pytest.mark.parametrize("pair", EVENT_AND_OTHER.strip().replace("\n    ", ", ").split(", "))
def test_the_words_name_the_event(pair):
    event, other = pair.split("/")
    levels = sorted([event, other])
    assert levels[positive_class("y", levels, None)] == event


@pytest.mark.parametrize("log_odds", [-1, 1])
def test_the_odds_are_the_events_however_common_it_is(log_odds):
    rng = np.random.default_rng(0)
    risk = rng.normal(size=300)
    died = rng.logistic(size=300) < log_odds + risk
    table = pd.DataFrame({"risk": risk, "outcome": np.where(died, "died", "survived")})
    expected = sm.Logit(died, sm.add_constant(risk)).fit(disp=0).params

    analysis = ogive.fit("outcome", table)
    assert analysis.positive == "died"
    np.testing.assert_allclose(analysis.model.layers[0][0], expected, atol=1e-7)
    chosen = ogive.fit("outcome", table, positive="survived")
    np.testing.assert_allclose(chosen.model.layers[0][0], -expected, atol=1e-7)
    estimator = ogive.LogisticRegression(C=np.inf).fit(table[["risk"]], table.outcome)
    assert estimator.coef_[0, 0] == pytest.approx(-expected[1], rel=1e-3)
