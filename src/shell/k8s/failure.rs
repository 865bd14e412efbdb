//! Sorts the failures of a call by what is to be done about them.

use std::time::Duration;

use crate::claim::Denial;
use crate::names::clip;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The decision rested on an old view. The watch brings the new one.
    #[error("it changed meanwhile; try again")]
    Stale,
    /// The API server will not take this write until someone changes something.
    #[error("{}", .0.message)]
    Refused(Denial),
    #[error("{0}")]
    Unavailable(String),
}

impl Failure {
    fn refused(message: &str) -> Self {
        Self::Refused(Denial {
            request: None,
            is_of_claim: false,
            is_of_eviction: false,
            message: clip(message, 600),
        })
    }

    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale)
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = &error else {
            return Self::Unavailable(error.to_string());
        };
        let causes = || status.details.iter().flat_map(|details| &details.causes);
        let mut details = status.details.iter();
        let lacks_namespace = details.any(|details| details.kind == "namespaces");
        match status.code {
            404 if lacks_namespace => Self::refused(&status.message),
            404 | 409 => Self::Stale,
            // A failed test of a JSON Patch names no cause, and a changed UID names only that.
            422 if status.message.contains("the server rejected our request") => Self::Stale,
            422 if causes().any(|cause| cause.field == "metadata.uid") => Self::Stale,
            400 | 403 | 413 | 422 => Self::refused(&status.message),
            // An eviction that a PodDisruptionBudget forbids. The cause names that budget.
            429 if let Some(cause) = causes().find(|cause| cause.reason == "DisruptionBudget") => {
                Self::refused(&cause.message)
            }
            _ => Self::Unavailable(clip(&status.message, 600)),
        }
    }
}

/// For writes whose purpose is met, or moot, if the object has gone, come or changed.
pub fn unless_stale(result: Result<(), Failure>) -> Result<(), Failure> {
    match result {
        Err(Failure::Stale) => Ok(()),
        other => other,
    }
}

pub fn on_behalf_of(request: &str, result: Result<(), Failure>) -> Result<(), Failure> {
    amend(result, |refusal| refusal.request = Some(request.to_owned()))
}

pub fn amend(result: Result<(), Failure>, change: impl FnOnce(&mut Denial)) -> Result<(), Failure> {
    result.map_err(|failure| match failure {
        Failure::Refused(mut refusal) => {
            change(&mut refusal);
            Failure::Refused(refusal)
        }
        other => other,
    })
}

pub async fn call<T>(call: impl Future<Output = Result<T, kube::Error>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(CALL_TIMEOUT, call).await;
    Ok(answer
        .map_err(|_| Failure::Unavailable("the API server did not answer in time".into()))??)
}
