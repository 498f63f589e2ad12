# Writes study.csv, and R's answers on it in families.json: cd tests/r && Rscript families.R
suppressMessages({
  library(ordinal); library(survival); library(lme4); library(survey); library(mice); library(sandwich)
})
set.seed(2)
n <- 600
d <- data.frame(
  x = round(rnorm(n), 2), z = round(rexp(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
  set = sample(1:110, n, TRUE), ward = sample(1:4, n, TRUE), site = sample(1:25, n, TRUE),
  rater = sample(1:12, n, TRUE), w = sample(1:3, n, TRUE), s = round(runif(n, 0.5, 3), 2),
  o = round(runif(n), 2), m = sample(0:9, n, TRUE)
)
d$stratum <- d$site %% 6
eta <- with(d, 0.7 * x - 0.3 * z + 0.6 * (g == "b") + rnorm(25)[site] * (1 + 0.6 * x) +
  rnorm(100, sd = 0.8)[4 * site - ward + 1] + rnorm(12, sd = 0.6)[rater])
d$y <- rbinom(n, 1, plogis(eta))
d$hits <- rbinom(n, d$m, plogis(eta))
scale <- c("none", "mild", "bad", "worst")
d$pain <- scale[cut(eta + rlogis(n), c(-Inf, -1.5, 0, 1.5, Inf), labels = FALSE)]
d$gappy <- ifelse(runif(n) < plogis(d$y - 2) | d$site == 7, NA, round(d$x / 2 + rnorm(n), 2))
write.csv(d, "study.csv", row.names = FALSE, quote = FALSE, na = "")
d <- read.csv("study.csv")
d$pain <- ordered(d$pain, scale)

both <- function(b, v, ...) list(estimate = unname(b), se = unname(sqrt(diag(as.matrix(v)))), ...)
fitted <- function(m, ...) both(coef(m), vcov(m), loglik = c(logLik(m)), ...)
tight <- glm.control(1e-14, 100)
answers <- list()

tried <- d[d$m > 0, ]
m <- glm(cbind(hits, m - hits) ~ x + g, binomial, tried, control = tight)
m <- update(m, start = coef(m))
answers$counts <- both(coef(m), vcov(m), deviance = m$deviance,
  dispersion = sum(residuals(m, "pearson")^2) / m$df.residual,
  HC1 = both(0, vcovHC(m, "HC1"))$se, HC3 = both(0, vcovHC(m, "HC3"))$se)

exact <- clm.control(gradTol = 1e-10)
m <- clm(pain ~ x + z + g, data = d, control = exact)
answers$ordinal <- fitted(m, tests = drop1(m, test = "Chisq")$LRT[-1], odds = nominal_test(update(m, control = list()))$LRT[-1],
  p = unname(predict(m, d[1:5, c("x", "z", "g")])$fit))
answers$ordinal_weighted <- fitted(clm(pain ~ x + g + offset(o), data = d, weights = w, control = exact))

control <- coxph.control(eps = 1e-12, toler.chol = 1e-13)
m <- clogit(y ~ x + z + g + strata(set), d, control = control)
answers$matched <- fitted(m, tests = drop1(m, ~ x + z + g, test = "Chisq")$LRT[-1])
answers$matched_large <- fitted(clogit(y ~ x + g + offset(o) + strata(site), d, control = control))

control <- glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9))
random <- c(
  "y ~ x + g + (1 | site)", "y ~ x + (1 | site/ward)", "y ~ x + (1 | site) + (1 | rater)",
  "y ~ x + (1 + x | site)", "y ~ x + (x || site)", "y ~ x + (1 | site/ward) + (0 + x | rater)"
)
answers$mixed <- sapply(random, simplify = FALSE, function(f) {
  m <- glmer(as.formula(f), d, binomial, control = control, nAGQ = if (f == random[1]) 25 else 1)
  spreads <- as.data.frame(VarCorr(m))
  effects <- as.data.frame(ranef(m))
  effects <- effects[effects$grpvar == "site" & effects$term == "(Intercept)", ]
  both(fixef(m), vcov(m), loglik = c(logLik(m)), spreads = I(sort(spreads$sdcor)),
    effects = effects$condval, errors = effects$condsd, p = unname(predict(m, type = "response")[1:5]))
})

design <- svydesign(~site, strata = ~stratum, weights = ~s, data = d)
m <- svyglm(y ~ x + gappy + g, design, family = quasibinomial, control = tight)
m <- svyglm(y ~ x + gappy + g, design, family = quasibinomial, control = tight, start = coef(m))
answers$survey <- both(coef(m), vcov(m), p = c(regTermTest(m, ~g, df = degf(design))$p))
m <- svyolr(pain ~ x + g, design, control = list(reltol = 1e-15))
answers$survey_ordinal <- both(coef(m), vcov(m))

imputed <- mice(d[1:150, c("y", "x", "gappy", "g")], m = 4, printFlag = FALSE)
write.csv(complete(imputed, "long", include = TRUE), "imputed.csv", row.names = FALSE, quote = FALSE)
fits <- with(imputed, glm(y ~ x + gappy + g, binomial, control = glm.control(1e-14, 100)))
pooled <- summary(pool(fits), conf.int = TRUE)
answers$pooled <- list(estimate = pooled$estimate, se = pooled$std.error, p = pooled$p.value, low = pooled$`2.5 %`)
jsonlite::write_json(answers, "families.json", auto_unbox = TRUE, digits = 11)
