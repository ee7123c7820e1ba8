//! Any protocol in, any protocol out.

use interlingua_sim::Script;

use crate::harness::{Gateway, account, model, pairs, prompt};

#[test]
fn text_crosses_every_pair_streamed_and_not() {
    let gateway = Gateway::start("");
    let text = "Line one.\n\"Zwei\" \\ 語 🙂";
    for ((client, upstream), stream) in pairs().flat_map(|pair| [(pair, false), (pair, true)]) {
        gateway.sim.push(Script::text(text));
        let response = gateway.ask(client, &model(upstream), stream, prompt(client, text));
        assert_eq!(response.answer(client), text, "{client} to {upstream}, stream {stream}");
        assert_eq!(response.header("x-interlingua-target"), model(upstream));
        let sent = gateway.sent();
        assert_eq!((&sent.account, sent.stream), (&account(upstream), stream));
        assert!(sent.json().to_string().contains(&serde_json::to_string(text).unwrap()), "{}", sent.body);
    }
}
