# Writes the tables of this folder and R's answers on them: cd tests/r && Rscript make.R
suppressMessages({library(brglm2); library(sandwich); library(pROC); library(splines)})
set.seed(1)
tight <- glm.control(epsilon = 1e-14, maxit = 200)
n <- 180
d <- data.frame(
  x = round(rnorm(n), 2), z = round(rexp(n) + 0.1, 2), year = sample(2001:2020, n, TRUE),
  g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("u", "v"), n, TRUE),
  w = sample(1:4, n, TRUE), s = round(runif(n, 0.3, 3), 2), o = round(runif(n), 2),
  id = sample(rep(1:60, 3)), site = sample(1:8, n, TRUE)
)
d$y <- rbinom(n, 1, plogis(0.8 * d$x - 0.4 * d$z + 0.7 * (d$g == "b")))
d$k <- c("p", "q", "r")[max.col(cbind(0, d$x, -d$z / 2 + (d$h == "v")) - log(rexp(3 * n)))]
d$gappy <- ifelse(runif(n) < 0.1, NA, round(rnorm(n), 2))
d$rare <- as.integer(d$y == 1 & runif(n) < 0.1)
d$only <- as.integer(d$k == "r" & runif(n) < 0.15)
d$sum <- d$x + d$z
write.csv(d, "table.csv", row.names = FALSE, quote = FALSE, na = "")
d <- read.csv("table.csv")
new <- data.frame(x = c(-5, 0.3, 6), z = c(0.01, 1, 12), year = 2025, g = "b", h = "v", gappy = 0)

fit <- function(formula, ...) {
  arguments <- list(as.formula(formula), binomial, d, control = tight, ...)
  model <- do.call(glm, arguments)
  do.call(glm, c(arguments, list(start = ifelse(is.na(coef(model)), 0, coef(model)))))
}
kept <- function(v) unname(v[!is.na(v)])
errors <- function(v) unname(sqrt(diag(v)))

formulas <- c(
  "y ~ x * g + log(z)", "y ~ g:h", "y ~ x:g", "y ~ g + g:h", "y ~ g + h - 1", "y ~ x + g:h - 1",
  "y ~ (x + z + h)^2", "y ~ g/x", "y ~ I((x + z)^2) + sqrt(z) + exp(-x / 2)",
  "y ~ poly(x, 3) + h", "y ~ poly(z, 2, raw = TRUE):h", "y ~ bs(x, df = 5) + gappy",
  "y ~ bs(z, knots = c(0.5, 2), degree = 2)", "y ~ ns(z, 3) * h", "y ~ scale(year)", "y ~ 1"
)
answers <- list(formulas = sapply(formulas, simplify = FALSE, function(f) {
  m <- do.call(glm, list(as.formula(f), binomial, d, control = glm.control(1e-11, 200)))
  list(coef = I(kept(coef(m))), loglik = c(logLik(m)), new = unname(suppressWarnings(predict(m, new))))
}))

m <- fit("y ~ x + z + g")
X <- model.matrix(m)
deviance_at <- function(j, b) glm.fit(X[, -j], d$y, offset = b * X[, j], family = binomial())$deviance
limit <- function(j, side) {
  excess <- function(b) deviance_at(j, b) - m$deviance - qchisq(0.95, 1)
  uniroot(excess, sort(coef(m)[j] + c(0, 3 * side)), tol = 1e-12)$root
}
left_out <- t(sapply(1:8, function(k) coef(update(m, data = d[d$site != k, ])) - coef(m)))
survey <- suppressWarnings(fit("y ~ x + z + g", weights = d$s))
expanded <- glm(y ~ x + z + g, binomial, d[rep(1:n, d$w), ], control = tight)
predicted <- predict(m, new, se.fit = TRUE)
answers$plain <- list(
  profile = t(sapply(1:5, function(j) c(limit(j, -1), limit(j, 1)))),
  chi2 = drop1(m, test = "LRT")$LRT[-1], leverage = unname(hatvalues(m)),
  cook = unname(cooks.distance(m)), vif = unname(car::vif(m)[, 1]),
  auc = as.numeric(ci.auc(roc(d$y, fitted(m), quiet = TRUE))),
  limits = unname(plogis(predicted$fit + qnorm(0.975) * outer(predicted$se.fit, c(-1, 1))))
)
answers$errors <- list(
  HC0 = errors(vcovHC(m, "HC0")), HC1 = errors(vcovHC(m, "HC1")), HC3 = errors(vcovHC(m, "HC3")),
  id = errors(vcovCL(m, ~id, type = "HC1")), site = errors(7 / 8 * crossprod(left_out)),
  survey = errors(sandwich(survey)), survey_HC3 = errors(vcovHC(survey, "HC3")),
  counted_HC3 = errors(vcovHC(expanded, "HC3")), counted_id = errors(vcovCL(expanded, ~id, type = "HC1"))
)
shifted <- fit("y ~ x + h", offset = d$o, weights = d$w)
answers$offset <- list(coef = kept(coef(shifted)), null = shifted$null.deviance, deviance = shifted$deviance)

firth <- glm(y ~ x + rare + g, binomial, d, method = "brglmFit", type = "AS_mean", epsilon = 1e-12)
several <- brmultinom(factor(k) ~ x + only, d, type = "AS_mean", epsilon = 1e-12, maxit = 1000)
answers$firth <- list(
  coef = kept(coef(firth)), se = errors(vcov(firth)),
  softmax = c(t(coef(several))), softmax_se = errors(vcov(several))
)
jsonlite::write_json(answers, "answers.json", digits = 12, auto_unbox = TRUE)
