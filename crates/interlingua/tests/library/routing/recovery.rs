//! Retries, fallback and cooldowns.

use interlingua::ErrorClass;

use super::*;

const TWO: &str = "targets = ['a/m', 'b/m']";

fn broken() -> Failure {
    error(500, "Oops")
}

fn overflow() -> Failure {
    error(400, "prompt is too long: 1500 tokens > 1000 maximum")
}

#[test]
fn p34_retries_back_off_with_jitter_under_one_cap() {
    let mut first_waits = Vec::new();
    for seed in 0..20 {
        let mut world = World { seed, ..World::new("targets = ['a/m']\n[retries]\nattempts = 4") };
        let waits = world.failing(&hello(), &[("a/m", broken())]).waits;
        let [0, 125..=250, 250..=500, 500..=1000] =
            waits.iter().map(Duration::as_millis).collect::<Vec<_>>()[..]
        else {
            panic!("{waits:?}")
        };
        first_waits.push(waits[1]);
    }
    assert!(first_waits.iter().any(|wait| *wait != first_waits[0]));
    let run = World::new(TWO).failing(&hello(), &[("a/m", broken()), ("b/m", broken())]);
    assert_eq!(run.tried.len(), 3);
}

#[test]
fn p34_no_attempt_starts_after_the_deadline() {
    let mut world = World::new("targets = ['a/m']\n[timeouts]\ntotal = 1");
    let run = world.failing(&hello(), &[("a/m", limited(2))]);
    assert_eq!((run.tried.len(), run.failure.unwrap().status), (1, 429));
}

#[test]
fn a_retry_by_the_clients_sdk_is_not_multiplied() {
    let mut call = hello();
    call.headers.insert("x-stainless-retry-count", 1.into());
    assert_eq!(World::new(TWO).failing(&call, &[("a/m", broken()), ("b/m", broken())]).tried, ["a/m", "b/m"]);
}

#[test]
fn p34_a_short_wait_is_kept_and_a_long_one_is_left_to_the_client() {
    let mut world = World::new("targets = ['a/m']");
    let run = world.failing(&hello(), &[("a/m", limited(3))]);
    assert!(matches!(run.waits[..], [_, wait] if wait >= Duration::from_secs(3)), "{run:?}");
    world.wait(3);
    let run = world.failing(&hello(), &[("a/m", limited(60))]);
    assert_eq!(
        (run.waits, run.failure.unwrap().retry_after),
        (vec![Duration::ZERO], Some(Duration::from_secs(60)))
    );
    world.wait(20);
    let Run { tried, failure, .. } = world.failing(&hello(), &[]);
    let failure = failure.unwrap();
    assert_eq!((tried.len(), failure.status, failure.retry_after), (0, 429, Some(Duration::from_secs(40))));
    world.wait(40);
    assert_eq!(world.choice(&hello()), "a/m");
}

#[test]
fn p34_a_wait_binds_every_provider_that_shares_the_quota() {
    let mut world = World::new("targets = ['a/m', 'twin/m', 'a/other']");
    let run = world.failing(&hello(), &[("a/m", limited(20))]);
    assert_eq!(run.tried, ["a/m", "a/other"]);
    assert_eq!(run.passed, [("twin/m".into(), Reason::Waiting)]);
}

#[test]
fn p34_a_callers_fault_is_not_retried_and_harms_nobody() {
    let mut world = World::new(TWO);
    let own = Failure::new(ErrorClass::QuotaExhausted, "the budget is spent").with_code("budget");
    let too_big = Failure { is_final: true, ..limited(30) };
    for (failure, tried) in
        [(error(400, "No"), 1), (error(403, "No"), 2), (error(413, "No"), 2), (own, 2), (too_big, 2)]
    {
        assert_eq!(world.failing(&hello(), &[("a/m", failure)]).tried.len(), tried);
        assert_eq!(world.choice(&hello()), "a/m");
    }
}

#[test]
fn p34_a_cooling_target_goes_last_but_is_tried_when_all_are_cooling() {
    let mut world = World::new(TWO);
    assert_eq!(world.failing(&hello(), &[("a/m", broken())]).tried, ["a/m", "b/m"]);
    assert_eq!(world.failing(&hello(), &[]).passed, [("a/m".into(), Reason::Cooling)]);
    world.config = config(&format!("[routes.r]\n{TWO}"));
    assert_eq!(world.choice(&hello()), "b/m", "health outlives a configuration");
    world.wait(5);
    assert_eq!(world.choice(&hello()), "a/m");
    assert!(world.failing(&hello(), &[("a/m", broken()), ("b/m", broken())]).failure.is_some());
    let run = world.failing(&hello(), &[]);
    assert_eq!((run.waits, run.failure), (vec![Duration::ZERO], None));
}

#[test]
fn a_spent_quota_or_a_bad_key_falls_back_and_is_not_retried() {
    for failure in [error(402, "Pay"), error(401, "Who?")] {
        let mut world = World::new(TWO);
        assert_eq!(world.failing(&hello(), &[("a/m", failure.clone())]).tried, ["a/m", "b/m"]);
        world.wait(60);
        assert_eq!(
            world.failing(&hello(), &[("a/m", failure.clone()), ("b/m", failure)]).tried,
            ["b/m", "a/m"]
        );
    }
}

#[test]
fn p34_the_final_error_is_the_one_that_helps_most() {
    let last = |a, b| World::new(TWO).failing(&hello(), &[("a/m", a), ("b/m", b)]).failure.unwrap();
    assert_eq!(last(limited(60), error(401, "Who?")).status, 429);
    assert_eq!(last(error(404, "model: m"), broken()).status, 500);
    assert_eq!(last(limited(60), limited(30)).retry_after, Some(Duration::from_secs(30)));
    assert!(last(error(429, "Slow down"), error(429, "Slow down")).retry_after.is_some());
    assert_eq!(last(broken(), overflow()).class, ErrorClass::ContextOverflow);
}

#[test]
fn p33_an_overflow_goes_only_to_a_larger_window_and_else_keeps_its_form() {
    let windows =
        "[models]\nsmall.context_window = 1000\nnear.context_window = 1200\nlarge.context_window = 9000";
    let world = |targets: &str| World::new(&format!("targets = [{targets}]\n{windows}"));
    let all = "'a/small', 'b/small', 'b/unknown', 'b/near', 'c/large'";
    assert_eq!(world(all).failing(&hello(), &[("a/small", overflow())]).tried, ["a/small", "c/large"]);
    assert_eq!(
        world(all).failing(&hello(), &[("a/small", overflow()), ("c/large", broken())]).failure,
        Some(overflow())
    );
    let run = world("'a/small', 'b/small'").failing(&hello(), &[("a/small", overflow())]);
    assert_eq!((run.tried.len(), run.failure), (1, Some(overflow())));
    let run =
        world("'c/large', 'a/small'").failing(&hello(), &[("c/large", limited(30)), ("a/small", overflow())]);
    assert_eq!(run.failure.unwrap().status, 429, "the history need not be cut");
}
