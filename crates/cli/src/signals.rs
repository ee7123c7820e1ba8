//! The signals that the gateway obeys. Each is caught from the moment that its value is made.

#[cfg(unix)]
mod platform {
    use std::future::poll_fn;
    use std::io;
    use std::task::Poll;

    use tokio::signal::unix::{Signal, SignalKind, signal};

    pub struct Signals(Vec<Signal>);

    impl Signals {
        pub fn stop() -> io::Result<Self> {
            Ok(Self(vec![signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
        }

        pub fn hangup() -> io::Result<Self> {
            Ok(Self(vec![signal(SignalKind::hangup())?]))
        }

        pub async fn next(&mut self) {
            poll_fn(|cx| match self.0.iter_mut().any(|signal| signal.poll_recv(cx).is_ready()) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            })
            .await;
        }
    }
}

#[cfg(windows)]
mod platform {
    use std::io;

    use tokio::signal::windows::{CtrlC, ctrl_c};

    pub struct Signals(Option<CtrlC>);

    impl Signals {
        pub fn stop() -> io::Result<Self> {
            Ok(Self(Some(ctrl_c()?)))
        }

        pub fn hangup() -> io::Result<Self> {
            Ok(Self(None))
        }

        pub async fn next(&mut self) {
            match &mut self.0 {
                Some(signal) => _ = signal.recv().await,
                None => std::future::pending().await,
            }
        }
    }
}

pub use platform::Signals;
