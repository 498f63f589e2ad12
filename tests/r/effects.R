# R's contrasts on study.csv, in effects.json: cd tests/r && Rscript effects.R
suppressMessages({
  library(ordinal); library(lme4); library(mice); library(survey); library(numDeriv); library(rms)
})
d <- read.csv("study.csv")
d$g <- factor(d$g)
d$pain <- ordered(d$pain, c("none", "mild", "bad", "worst"))
answers <- list()

# `risk(b, level)` is the standardised risk. The measures are on the scales of their intervals.
measures <- function(risk, b, v) {
  scales <- function(b) {
    r <- c(risk(b, "a"), risk(b, "b"))
    c(qlogis(r), diff(r), diff(log(r)), diff(qlogis(r)))
  }
  slopes <- jacobian(scales, b)
  list(estimate = scales(b), se = sqrt(diag(slopes %*% as.matrix(v) %*% t(slopes))))
}
at <- function(f, rows, level) model.matrix(f, transform(rows, g = factor(level, levels(d$g))))

m <- clm(pain ~ x * g, data = d, control = clm.control(gradTol = 1e-10))
answers$ordinal <- lapply(1:4, function(k) measures(function(b, level) {
  cuts <- c(-Inf, b[1:3], Inf); score <- at(~ x * g, d, level)[, -1] %*% b[-(1:3)]
  mean(plogis(cuts[k + 1] - score) - plogis(cuts[k] - score))
}, coef(m), vcov(m)))

control <- glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9))
m <- glmer(y ~ x + g + (1 | site), d, binomial, control = control, nAGQ = 25)
effects <- ranef(m)$site[d$site, 1]
answers$mixed <- measures(function(b, level) mean(plogis(at(~ x + g, d, level) %*% b + effects)), fixef(m), vcov(m))
m <- glmer(y ~ x + (1 | site), d, binomial, control = control, nAGQ = 25)
answers$mixed_crude <- list(estimate = fixef(m)[[2]], se = sqrt(vcov(m)[2, 2]))

tight <- glm.control(1e-14, 100)
long <- read.csv("imputed.csv")
each <- lapply(1:4, function(k) {
  rows <- long[long$.imp == k, ]
  m <- glm(y ~ x + gappy + g, binomial, rows, control = tight)
  measures(function(b, level) mean(plogis(at(~ x + gappy + g, rows, level) %*% b)), coef(m), vcov(m))
})
pooled <- lapply(1:5, function(j) pool.scalar(
  sapply(each, function(e) e$estimate[j]), sapply(each, function(e) e$se[j]^2), n = 150, k = 5
))
answers$imputed <- list(
  estimate = sapply(pooled, `[[`, "qbar"), se = sqrt(sapply(pooled, `[[`, "t")), df = sapply(pooled, `[[`, "df")
)

design <- svydesign(~site, strata = ~stratum, weights = ~s, data = d)
m <- svyglm(y ~ x + g, design, family = quasibinomial, control = tight)
m <- svyglm(y ~ x + g, design, family = quasibinomial, control = tight, start = coef(m))
answers$survey <- measures(function(b, level) weighted.mean(plogis(at(~ x + g, d, level) %*% b), d$s), coef(m), vcov(m))
answers$survey$df <- degf(design)

m <- lrm(y ~ rcs(z, 4) + x, d, eps = 1e-12)
change <- contrast(m, list(z = 2, x = 0), list(z = 0.5, x = 0))
answers$spline <- list(
  knots = m$Design$parms$z, coefficients = unname(coef(m)), p = unname(anova(m)[1:2, "P"]),
  estimate = unname(change$Contrast), se = unname(change$SE)
)
answers$knots <- lapply(list(ties = pmax(d$x, 0), few = d$x[1:60], counts = d$m), function(x) {
  lapply(3:7, function(k) unique(attr(rcs(x, k), "parms")))
})
jsonlite::write_json(answers, "effects.json", auto_unbox = TRUE, digits = 11)
