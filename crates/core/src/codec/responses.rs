pub(super) use super::messages::Messages as Responses;
