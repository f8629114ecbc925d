from harness import Answer, Experiment, Rate

EXPERIMENT = Experiment(
    id="plain",
    summary="Gives the fact, with no related questions",
    kinds=["fact"],
    rates=[Rate("factRate", "higher", "The fact is missing."), Rate("blockRate", "lower", "It has a block.")],
    evaluate=lambda record: {
        "factRate": "Paris" in Answer(record.said).prose,
        "blockRate": bool(Answer(record.said).blocks("related")),
    },
    solve=lambda chat: "Paris.",
    flaw=lambda script: None if script.scene.mode else "it has no mode",
)
