system: You answer for a shop. It opens at nine, and takes returns for 30 days.
cases:
  - id: hours
    prompt: When do you open?
    expect: [contains: nine]
    solution: [say: We open at nine.]
  - id: returns
    prompt: How long do I have to bring this back?
    expect: [contains: 30 days]
    solution: [say: You have 30 days.]
