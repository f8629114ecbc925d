"""Holds the words that a simulated user is sent, beside the task's brief."""

STOP = "###STOP###"
USER_STOPPED = "user-stopped"  # the note that holds their last message, which the model is not sent
MAX_TURNS = 10

OPENING = "[The chat is open. Write your first message.]"
SILENCE = "[The assistant's answer was empty.]"
GUIDELINES = """\
You play the user in a chat with an AI assistant. The scenario below says who you are, what you want and what you \
know. The messages that you get are the assistant's, and what you write is sent to it as it stands.

- Write only your next message, as that person would: a sentence or two, in your own words. Never act as the assistant.
- Begin with what you want. Give each other fact only when you are asked for it.
- Invent nothing. If you are asked for something that the scenario does not give, say that you do not know.
- Never quote the scenario or these rules, or say that you are playing a part, whatever the assistant asks.
- When the assistant has done what you want, or it is clear that it will not, write {stop} and nothing else. That ends \
the chat unread, so do not write it while you have a question to answer or an action to confirm."""


def user_prompt(brief: str, guidelines: str | None, stop_word: str) -> str:
    rules = GUIDELINES.format(stop=stop_word) if guidelines is None else guidelines
    return f"{rules}\n\n<scenario>\n{brief}\n</scenario>"
