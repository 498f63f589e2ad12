# Writes the survey package's answers on study.csv to surveys.csv: cd tests/r && Rscript surveys.R
suppressMessages(library(survey))
options(survey.lonely.psu = "adjust")
d <- read.csv("study.csv")
d$sites <- 5 + 3 * d$stratum  # stratum 1 has five sites, and the others four
d$people <- 150 + 100 * d$stratum
d$all_sites <- 40
d$rate <- (1 + d$stratum) / 6
d$lonely <- ifelse(d$site %in% c(3, 10), 70 + d$site, d$stratum)
d$lonely_sites <- ifelse(d$site == 3, 1, 9)

fitted <- function(..., where = TRUE) {
  design <- svydesign(..., weights = ~s, data = d)[where, ]
  fit <- function(...) svyglm(y ~ x + gappy + g, design, family = quasibinomial, ...)
  m <- fit(control = glm.control(1e-14, 100))
  m <- do.call(fit, list(control = glm.control(1e-14, 100), start = coef(m)))
  signif(data.frame(estimate = unname(coef(m)), se = unname(SE(m))), 11)
}
domain <- d$z > 0.5 & d$site > 8
fits <- list(
  finite_clusters = fitted(~site, strata = ~stratum, fpc = ~sites),
  finite_rows = fitted(~1, strata = ~stratum, fpc = ~people),
  finite_without_strata = fitted(~site, fpc = ~all_sites),
  rates = fitted(~site, strata = ~stratum, fpc = ~rate),
  lonely = fitted(~site, strata = ~lonely),
  lonely_and_finite = fitted(~site, strata = ~lonely, fpc = ~lonely_sites),
  domain = fitted(~site, strata = ~stratum, where = domain),
  domain_of_rows = fitted(~1, strata = ~stratum, fpc = ~people, where = domain),
  domain_without_strata = fitted(~site, where = domain),
  domain_with_lonely = fitted(~site, strata = ~lonely, fpc = ~lonely_sites, where = domain)
)
answers <- do.call(rbind, Map(cbind, design = names(fits), fits))
write.csv(answers, "surveys.csv", row.names = FALSE, quote = FALSE)
