//! `interlingua chat`.

use std::io::Write;
use std::process::{Command, Stdio};

use interlingua::Decimal;
use interlingua_core::Protocol::{Chat, Messages, Responses};
use interlingua_sim::Script;
use serde_json::{Value, json};

use crate::harness::{Gateway, command, model};

/// Whether it succeeded, its standard output and its standard error.
fn chat(mut command: Command, args: &[&str], input: &str) -> (bool, String, String) {
    command.arg("chat").args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.success(), out, err)
}

#[test]
fn a_conversation_changes_model_and_adds_up_its_cost() {
    let gateway = Gateway::start("");
    let input =
        format!("first words\n/model {}\nsecond words\n/cost\n/clear\nthird words\n", model(Responses));
    let (ok, out, err) = chat(gateway.command(), &["-m", &model(Messages), "-s", "Be brief."], &input);
    assert!(ok && out.contains("claude-sonnet-5-5") && out.contains("You said: second words"), "{out}{err}");
    let sent = gateway.sim.records(None);
    assert_eq!((&*sent[1].model, sent[1].body.contains("first words")), ("gpt-6.1-sol", true));
    assert!(sent[2].body.contains("Be brief.") && !sent[2].body.contains("first words"));

    let amount = |line: &str, nth| -> Option<Decimal> {
        line.split('$').nth(nth)?.split([',', ' ']).next()?.parse().ok()
    };
    let lines = err.lines().filter_map(|line| amount(line, 1).zip(amount(line, 2)));
    let (costs, totals): (Vec<_>, Vec<_>) = lines.unzip();
    assert!(costs.iter().all(|cost| !cost.is_zero()));
    assert_eq!(totals, [costs[0], costs[0] + costs[1], costs.iter().sum()]);
    assert!(err.contains(&format!("\n${} so far\n", totals[1])), "{err}");
}

#[test]
fn a_comparison_reports_each_model_and_fails_if_one_does() {
    let gateway = Gateway::start("");
    let models = format!("{},chat/missing-1,{}", model(Messages), model(Chat));
    let (ok, out, _) = chat(gateway.command(), &["-m", &models, "--json", "-"], "Hello");
    let trials: Value = serde_json::from_str(&out).unwrap();
    assert_eq!((ok, &trials[1]["error"]["class"]), (false, &json!("unknown_model")));
    for trial in [&trials[0], &trials[2]] {
        assert_eq!(trial["reply"]["target"], trial["model"]);
        assert!(trial["reply"]["text"].as_str().unwrap().contains("You said: Hello"));
        assert!(trial["first_token_ms"].as_f64().unwrap() <= trial["latency_ms"].as_f64().unwrap());
    }
    let (_, out, err) = chat(gateway.command(), &["-m", &models, "Hello"], "");
    let cost = trials[2]["reply"]["cost"].as_str().unwrap();
    assert!(out.trim_end().ends_with(&format!("${cost}")) && out.contains("(failed)"), "{out}");
    assert!(err.contains("1 of 3 gave no answer"), "{err}");
}

#[test]
fn nothing_from_an_upstream_steers_the_terminal() {
    let gateway = Gateway::start("");
    let text = "a\u{1b}]0;title\u{7}\u{9b}2J\r\u{8}z";
    let error = json!({"error": {"message": text}}).to_string();
    let (one, two) = (model(Messages), format!("{0},{0}", model(Messages)));
    for script in [
        json!({"times": 0, "reply": {"reasoning": text, "text": text}}),
        json!({"times": 0, "raw": {"status": 400, "chunks": [error]}}),
    ] {
        gateway.sim.reset(None);
        gateway.sim.push(Script::from_json(script).unwrap());
        for args in [&["-m", &one][..], &["-m", &two, "Hi"], &["-m", &one, "--json", "Hi"]] {
            let (_, out, err) = chat(gateway.command(), args, if args.len() == 2 { "Hi\n" } else { "" });
            let all = out + &err;
            assert!(all.contains("]0;title") && !all.chars().any(|c| c.is_control() && c != '\n'), "{all:?}");
        }
    }
}

#[test]
fn the_demo_needs_no_key_and_without_it_the_error_names_the_cure() {
    let home = tempfile::tempdir().unwrap();
    let run = |args: &[&str]| chat(command(home.path()), args, "");
    let (ok, out, _) = run(&["--demo", "Hi"]);
    assert!(ok && out.ends_with("You said: Hi\n"), "{out}");
    for (args, cure) in [
        (&["Hi"][..], "try --demo"),
        (&["-m", "gpt-6.1-sol"], "set OPENAI_API_KEY"),
        (&["--demo", "-m", "a,b"], "give a prompt"),
        (&["--demo", "-a", "absent.png", "Hi"], "cannot attach absent.png"),
        (&["--demo", " "], "the prompt is empty"),
    ] {
        let (ok, _, err) = run(args);
        assert!(!ok && err.contains(cure), "{err}");
    }
    assert_eq!(std::fs::read_dir(&home).unwrap().count(), 0);
}
