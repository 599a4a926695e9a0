//! A job's checks as a list for review, and the reviews that are overdue.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;

use super::preparation::zone_name;
use crate::check::allowance_in_words;
use crate::job::{Check, Job};
use crate::model::ChecklistItem;

fn is_overdue(job: &Job, review_by: Option<Date>, now: Timestamp) -> bool {
    review_by.is_some_and(|day| day < job.zone().to_datetime(now).date())
}

pub fn checklist(job: &Job, now: Timestamp) -> Vec<ChecklistItem> {
    let item = |check: &Check| ChecklistItem {
        check: check.name.value.clone(),
        description: check.description.clone(),
        assertion: check.assertion.in_words(),
        sources: check.assertion.uses().into_iter().map(|(source, _)| source.to_owned()).unique().collect(),
        schedule: job.schedule.as_ref().map_or("whenever it is run".to_owned(), |schedule| {
            format!("every {}, in {}", schedule.every.name(), zone_name(&schedule.zone))
        }),
        action: check.allow.as_ref().map_or("any break fails the run".to_owned(), |allow| {
            format!("the run fails unless it has {}", allowance_in_words(allow))
        }),
        owner: check.owner.clone().or(job.owner.clone()),
        review_by: check.review_by.or(job.review_by),
        is_overdue: is_overdue(job, check.review_by.or(job.review_by), now),
    };
    job.checks.values().map(item).collect()
}

/// A sentence for each review that is overdue.
pub fn overdue_reviews(job: &Job, now: Timestamp) -> Vec<String> {
    let checks = job
        .checks
        .values()
        .map(|check| (format!("the check `{}`", *check.name), check.review_by, check.owner.as_ref()));
    let note = |(what, review_by, owner): (String, Option<Date>, Option<&String>)| {
        let owner = owner.or(job.owner.as_ref()).map_or(String::new(), |owner| format!(" ({owner})"));
        let day = review_by.filter(|_| is_overdue(job, review_by, now))?;
        Some(format!("the review of {what}{owner} is overdue since {day}; look at it, and set a new `review_by`"))
    };
    [("the job".to_owned(), job.review_by, None)].into_iter().chain(checks).filter_map(note).collect()
}
