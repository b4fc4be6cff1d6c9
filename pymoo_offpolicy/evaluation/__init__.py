"""Off-policy evaluation on held-out logs. It yields numbers, and `reports` puts them into words.

The pipeline has four stages.

1. Nuisance models describe the log: how actions were assigned (`design`), what the outcomes were
   expected to be (`outcome_model`), and what earlier loggers did (`earlier_loggers`).
2. Scores give each row a number whose mean estimates a policy's value (`weights`, `doubly_robust`).
   The rows of several loggers are combined by `strata`, `bridging` and `estimator`.
3. `estimands` name the quantities to report, and say how each is made of scores.
4. Intervals come from summaries of the scores, which are computed for each block of the log
   (`blocks`), merged (`passes`), and given a joint confidence level (`tabulation`).

Throughout, n is the number of rows and A the number of actions. A *table* is an n×A array with an
entry for each row and action, such as a policy's probabilities. A 1×A table holds for every row.
"""
