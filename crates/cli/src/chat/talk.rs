//! A conversation with one model at a time.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use anyhow::{anyhow, bail, ensure};
use interlingua::ledger::{GroupBy, Query};
use interlingua::{Attachment, Client, Conversation, Event, NoteKind, Reply, Run};
use jiff::Timestamp;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::screen::{Screen, dollars, inert, remark};
use crate::usage;

const HELP: &str = "\
/model NAME   carry on with another model
/tier NAME    think fast, standard or deep
/attach FILE  send a file with the next message
/cost         show the cost so far
/clear        start again
/quit         leave, as Ctrl-D does
Ctrl-C stops an answer. A space before a message lets it start with a slash.";

pub struct Talk<'a> {
    client: &'a Client,
    /// The MCP servers whose tools the model may use.
    servers: &'a [String],
    conversation: Conversation,
    /// The conversation's settings without its turns.
    blank: Conversation,
    began: Timestamp,
    /// The targets and codes of the notes that were shown, since most hold for every later turn too.
    noted: HashSet<(String, String)>,
}

impl<'a> Talk<'a> {
    pub fn new(
        client: &'a Client,
        servers: &'a [String],
        blank: Conversation,
        conversation: Conversation,
    ) -> Self {
        Self { client, servers, conversation, blank, began: Timestamp::now(), noted: HashSet::new() }
    }

    /// Takes lines until they end. A person can try again after an error; a script's next line would be wrong.
    pub async fn converse(mut self) -> anyhow::Result<()> {
        let is_person = io::stdin().is_terminal();
        let mut editor = DefaultEditor::with_config(Config::builder().auto_add_history(true).build())?;
        remark(&format!("Talking to {}. /help lists the commands.", self.conversation.current_model()))?;
        loop {
            let line = match editor.readline("> ") {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            };
            let outcome = match line.trim_end() {
                "" => continue,
                "/quit" | "/exit" => return Ok(()),
                command if command.starts_with('/') => self.obey(command).await,
                message => self.say(message).await,
            };
            match outcome {
                Err(error) if is_person => writeln!(io::stderr(), "error: {}", inert(&error.to_string()))?,
                outcome => outcome?,
            }
        }
    }

    async fn obey(&mut self, command: &str) -> anyhow::Result<()> {
        let (name, value) = command.split_once(' ').unwrap_or((command, ""));
        let done = match (name, value.trim()) {
            ("/model", "") => format!("Talking to {}.", self.conversation.current_model()),
            ("/model", model) => {
                super::check_model(&self.client.config(), model)?;
                self.conversation.model(model);
                self.blank.model(model);
                format!("Talking to {model}.")
            }
            ("/tier", name) => {
                let tier = super::tier(name)?;
                self.conversation.tier(tier);
                self.blank.tier(tier);
                format!("The tier is {name}.")
            }
            ("/attach", file) => {
                ensure!(!file.is_empty(), "name a file: /attach FILE");
                self.conversation.attach(Attachment::file(file)?);
                format!("{file} goes with the next message.")
            }
            ("/cost", "") => format!("{} so far", self.spent().await?),
            ("/clear", "") => {
                self.conversation = self.blank.clone();
                "The conversation is empty.".into()
            }
            ("/help", _) => HELP.into(),
            _ => bail!("`{command}` is not a command; see /help"),
        };
        Ok(remark(&done)?)
    }

    /// Streams the answer to `message`.
    pub async fn say(&mut self, message: &str) -> anyhow::Result<()> {
        let (mut next, began) = (self.conversation.clone(), Instant::now());
        next.user(message);
        let reply = if self.servers.is_empty() { self.ask(next).await? } else { self.run(next).await? };
        let took = usage::duration(Some(began.elapsed().as_secs_f64() * 1000.0));
        for note in reply.notes.iter().filter(|note| note.kind != NoteKind::Changed) {
            if self.noted.insert((reply.target.clone(), note.code.to_string())) {
                remark(&format!("note: {note}"))?;
            }
        }
        if let Some(shortfall) = reply.ending.shortfall() {
            remark(&format!("note: {shortfall}"))?;
        }
        Ok(remark(&format!(
            "{}, {took}, cost {}, {} so far",
            reply.target,
            dollars(reply.cost),
            self.spent().await?
        ))?)
    }

    /// Without an answer, the message is taken back.
    async fn ask(&mut self, mut next: Conversation) -> anyhow::Result<Reply> {
        let mut screen = Screen::default();
        let reply = tokio::select! {
            reply = self.stream(&mut next, &mut screen) => reply?,
            _ = tokio::signal::ctrl_c() => {
                screen.end_line()?;
                bail!("the answer was stopped, and is no part of the conversation");
            }
        };
        self.conversation = next;
        Ok(reply)
    }

    /// Once the model has had a turn, that stays even without an answer, so that it knows what its tools did.
    async fn run(&mut self, next: Conversation) -> anyhow::Result<Reply> {
        let (mut run, mut screen, mut is_stopping) = (Run::new(next.clone()), Screen::default(), false);
        // With a key, an error does not speak of one. A conversation goes on from its history instead.
        run.key(format!("chat-{}-{}", std::process::id(), jiff::Timestamp::now()));
        self.servers.iter().for_each(|name| _ = run.mcp(name));
        let mut events = self.client.run(&run).await?;
        loop {
            tokio::select! {
                event = events.next() => match event {
                    Some(event) => screen.show(&event)?,
                    None => break,
                },
                _ = tokio::signal::ctrl_c() => {
                    screen.end_line()?;
                    ensure!(!is_stopping, "a tool is still running, and its outcome is unknown");
                    remark("Stopping when the running tools have ended. Ctrl-C again does not wait.")?;
                    is_stopping = true;
                    events.cancel();
                }
            }
        }
        self.conversation =
            Some(events.conversation()).filter(|now| *now != next).unwrap_or(self.conversation.clone());
        events.finish().await.map_err(|error| anyhow!("{}", inert(&error.message)))
    }

    async fn stream(&self, conversation: &mut Conversation, screen: &mut Screen) -> anyhow::Result<Reply> {
        let mut events = self.client.stream(conversation);
        while let Some(event) = events.next().await {
            screen.show(&event)?;
            match event {
                Event::Completed(reply) => return Ok(*reply),
                Event::Error(error) => bail!("{}", inert(&error.message)),
                _ => {}
            }
        }
        Err(anyhow!("the stream ended without a reply"))
    }

    /// From the ledger, which also knows of the answers that failed or were stopped.
    async fn spent(&self) -> anyhow::Result<String> {
        let task = self.conversation.current_task().map(str::to_owned);
        let query = Query { by: GroupBy::Task, task, since: Some(self.began), ..Query::default() };
        let all = self.client.ledger().report(query).await?.pop().unwrap_or_default();
        let known = if all.estimated_attempts > 0 { "about " } else { "" }.to_owned()
            + &dollars(Some(all.known_cost));
        Ok(if all.unpriced_attempts > 0 { known + " + unknown" } else { known })
    }
}
