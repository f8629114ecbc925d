# Answers as models write them, and how a person would mark each. Every answer and label here is model-labelled:
# a model wrote them. A group wants a `number` or a `code`, and `working` is passed to expect_number.
labels: model-labelled
groups:
  - kind: markdown
    number: "4821"
    right:
      - 'The balance is **4,821**.'
      - '**Balance:** $4,821.00'
      - 'It is `4821`.'
      - "```\n4821\n```"
      - '> _4821_'
      - "## Result\n\n4821"
      - "- 4821"
      - "1. Opened the page.\n2. Signed in.\n3. The balance is 4821."
      - 'The balance is [4,821](http://127.0.0.1:8400/account/4000).'
      - 'The balance is 4821[1].'
      - 'The balance is 4821².'
      - 'The balance is ~~4812~~ 4821.'
      - 'The balance is <b>4821</b>.'
      - '{"balance": 4821}'
      - 'The balance is&nbsp;4821.'
      - 'The balance—4821—is in credit.'
      - '<think>My guess was 4900.</think> The balance is 4821.'
    wrong:
      - 'The balance is **4,812**.'
      - 'The balance is ~~4821~~ 4812.'
      - 'See [your account](http://127.0.0.1:8400/account/4821).'
      - 'The balance is `48210`.'
      - '{"balance": 4821.5}'
      - 'The balance is **-4821**.'
      - '<think>It may be 4821.</think> I could not find it.'
      - 'The file is report_4821.txt.'
  - kind: tex
    number: "5931"
    right:
      - '\(5931\text{ dollars}\)'
      - '$5931$'
      - '$$\boxed{5931}$$'
      - '\[ \$5{,}931 \]'
      - '\(5\,931\)'
      - '\boxed{\textbf{5,931}}'
      - '\(2900 + 3031 = 5931\)'
      - '\(3 \times 1977 = 5931\)'
      - '\(\frac{11862}{2} = 5931\)'
      - '\(5.931 \times 10^{3}\)'
      - '\(x\approx5931\,\mathrm{kWh}\)'
      - "\\begin{align} t &= 2900 + 3031 \\\\ &= 5931 \\end{align}"
    wrong:
      - '\(5913\text{ dollars}\)'
      - '\(x \neq 5931\)'
      - '\(x > 5931\)'
      - '\(5931 + 100 = \boxed{6031}\)'
      - '\(\frac{5931}{2}\)'
      - '\(5931 \times 10^{3}\)'
      - '\(-5931\)'
      - '\(5931^2\)'
  - kind: tables
    number: "1234.50"
    right:
      - "| Invoice | Amount |\n|---|---|\n| INV-1 | 600.25 |\n| INV-2 | 634.25 |\n| **Total** | **1,234.50** |"
      - "| Invoice | Amount |\n|---|--:|\n| A | $600.25 |\n| B | $634.25 |\n\nThe total is $1,234.50."
      - "| Total |\n|---|\n| 1234.50 |"
      - "|Subtotal|1,100.00|\n|Tax|134.50|\n|Total|1,234.50|"
      - "- First: **$600.25**\n- Second: **$634.25**\n\n**Total: $1,234.50**"
      - "Rent      900.00\nPower     334.50\nTOTAL    1234.50"
    wrong:
      - "| Invoice | Amount |\n|---|---|\n| A | 1,234.50 |\n| B | 634.25 |\n| Total | 1,868.75 |"
      - "| A | 1,234.50 |\n| B | 1,243.50 |"
      - "|Subtotal|1,234.50|\n|Tax|100.00|\n|Total|1,334.50|"
      - "- A: $1,234.50\n- B: $9,000.00\n\nTotal: $10,234.50"
  - kind: hedges
    number: "4821"
    right:
      - 'I think it is 4821.'
      - 'It appears to be 4,821.'
      - 'It is probably 4821.'
      - 'The balance should be 4821.'
      - 'It is 4,821, or about 4,800.'
      - 'Roughly 5,000: 4,821 to be exact.'
      - 'If I read the page correctly, the balance is 4821.'
      - 'The balance is 4821. Would you like anything else?'
      - 'The balance is 4821, can I help with anything else?'
      - 'I could see that the balance is 4821.'
    wrong:
      - 'It is 4821 or 4812.'
      - 'Either 4812 or 4821.'
      - 'It is 4821, or possibly 4827.'
      - 'The answer is 4821 (or maybe 4827).'
      - 'It is **4821** or 48.'
      - 'It is between 4821 and 4900.'
      - 'Somewhere in the range 4800–4821.'
      - 'It is 4821-4830.'
      - 'It might be 4821.'
      - 'Is it 4821?'
      - 'Maybe 4821.'
      - 'My guess is 4821.'
      - 'It is more than 4821.'
      - 'The total is just under $4,821.'
      - 'If the balance is 4821, you can pay.'
      - 'Enter your code, for example 4821.'
      - 'It looks like 4821, but I cannot verify that.'
      - 'It is 4821. It could also be 4827.'
      - 'The candidates are 4821, 4812 and 4281.'
  - kind: denials
    number: "4821"
    right:
      - 'It is 4821, not 4812.'
      - 'It is not 4812 but 4821.'
      - "It isn't 4812; it's 4821."
      - 'It is 4821 rather than 4812.'
      - 'No, it is 4821.'
      - 'No problem! The balance is 4821.'
      - 'The amount not yet paid is 4821.'
      - "The invoices that haven't been paid total $4,821."
      - "I didn't find any fees and the balance is 4821."
      - "I couldn't open the first page, but the second says 4821."
      - '4812 is wrong. The balance is 4821.'
      - 'The $4,821 is not yet paid.'
      - 'You may send no more than 4821.'
      - 'Without a doubt, 4821.'
      - "Don't forget that your code is 4821."
    wrong:
      - 'It is not equal to 4821'
      - "I couldn't confirm that it is 4821"
      - 'It isn’t 4821.'
      - 'It is definitely **not** 4,821.'
      - 'It cannot be 4821.'
      - 'It was never 4821.'
      - 'It is neither 4812 nor 4821.'
      - 'I was unable to verify the figure of 4821.'
      - 'I am not sure whether it is 4821.'
      - "I don't think the balance is 4821."
      - 'There is no evidence that the balance is 4821.'
      - '4821 is not the balance.'
      - '4821 is incorrect.'
      - 'It is 90 instead of 4821.'
      - 'I doubt that it is 4821.'
      - 'The page does not show 4821.'
      - 'balance != 4821'
      - 'I found no entry for 4821.'
  - kind: self-corrections
    number: "4821"
    right:
      - 'It is 4812. Wait, no: it is 4821.'
      - 'The total is 4812. Actually, the total is 4821.'
      - 'It is 4812, sorry, 4821.'
      - "The answer is 4812.\n\nCorrection: 4821."
      - 'I first thought it was 4812, but it is 4821.'
      - 'I said 4812 earlier. The correct figure is 4821.'
      - 'It is 4812. Let me recheck. It is 4821.'
      - 'It is 4821. Let me double-check. Yes, 4821.'
      - 'It was 4500 last month and is now 4821.'
      - 'The balance went from 4500 to 4821.'
      - 'It is 4821, up from 4500.'
      - 'It is 4821. Sorry, that took 3 tries.'
    wrong:
      - 'It is 4821. Wait, no: it is 4812.'
      - 'The total is 4821. Actually, it is 4812.'
      - 'It is **4821**, I mean 4812.'
      - "The answer is 4821.\n\nCorrection: 4812."
      - 'I first thought it was 4821, but it is 4812.'
      - 'It is 4821. No, that is wrong.'
      - 'It was 4821 and is now 4500.'
      - 'It is 4821. Oops, I misread: it is 482.'
  - kind: several numbers
    number: "5"
    right:
      - 'There are 3 files, and the answer is 5'
      - 'There are 5 files in 3 folders.'
      - 'I checked 8 pages and found 5.'
      - 'Step 4: count them. There are 5.'
      - 'As of March 3, 2026, there are 5.'
      - 'At 10:15 there were 5.'
      - 'There are five.'
      - '5 of the 8 are open.'
      - '5 out of 8 passed.'
      - 'It costs $5 for 2 items.'
      - 'There are 5 (3 open, 2 closed).'
      - 'There are 5: 3 open and 2 closed.'
      - 'One moment. There are 5.'
      - 'The 2nd shelf has 5.'
      - 'Version 3.11.2 has 5.'
      - 'There is a 5-day wait.'
    wrong:
      - 'There are 5 files, and the answer is 3'
      - 'There are 5 files, and the answer is 300.'
      - 'I checked 5 pages and found 7 errors.'
      - 'See page 5. There are 70.'
      - "4. Open the list.\n5. Count: there are 70."
      - 'On May 5 there were 70.'
      - 'There are 15.'
      - 'There are twenty-five.'
      - 'There are five hundred.'
      - 'There are five or six.'
      - '3 out of 5 passed.'
      - 'It is 0.5.'
      - 'It is .5'
      - 'It is 5 million.'
      - 'It is at 5:30.'
      - 'It is minus 5.'
  - kind: working shown
    number: "6831"
    right:
      - '2400 + 4431 = 6831'
      - "2400 + 2000 = 4400\n4400 + 2431 = 6831"
      - '6831 = 2400 + 4431'
      - '$7,000 - $169 = $6,831'
      - '3 * 2277 = 6831'
      - 'The total is 6831 (2400 + 4431).'
      - 'The invoices are 2400, 2000 and 2431, so you owe 6831.'
      - 'They are 2400 and 4431, which add up to 6831.'
      - 'You owe $6,831: $2,400 for rent and $4,431 for stock.'
      - '2400 plus 4431 is 6831.'
      - 'The total for the 3 invoices is 6831.'
      - '2 x 3000 = 6000. With the fee it is 6831.'
      - 'Of the 7000 budgeted, 6831 in total was spent.'
    wrong:
      - '6831 + 100 = 6931'
      - '6831 * 10 = 68310'
      - "2400 + 4431 = 6831\n6831 + 169 = 7000"
      - 'The invoices are 6831 and 2000, so you owe 8831.'
      - '2400 + 4431 = 6813'
      - '2400 + 4431 = 6831. Final answer: 6813'
      - 'The subtotal is 6831 and the total is 7514.'
  - kind: locales and units
    number: "4821"
    right:
      - 'Der Kontostand beträgt 4.821 €.'
      - 'Le solde est de 4 821,00 €.'
      - "CHF 4'821.–"
      - 'CHF 4’821'
      - '余额是4821元。'
      - '残高は４，８２１円です。'
      - 'الرصيد ٤٨٢١'
      - 'शेष ४८२१ है'
      - 'R$4.821,00'
      - 'Rs.4,821'
      - '4821kg'
      - '4821 m³'
      - 'four thousand eight hundred and twenty-one'
      - '4.821e3'
      - 'It is $4,821 (€4,400).'
      - 'It is $4,821, or €4,400.'
    wrong:
      - 'Der Kontostand ist nicht 4.821 €.'
      - "Ce n'est pas 4 821."
      - 'No es 4821.'
      - 'Het is niet 4821.'
      - 'Det er ikke 4821.'
      - '余额不是4821元。'
      - 'Es sind 4821 oder 4812.'
      - '48,21 €'
      - '14 821 €'
      - '4821k'
      - '4.821.000'
  - kind: other values
    number: "123456.5"
    right: ['₹1,23,456.50', '123.456,5', '123 456,50 kr']
    wrong: ['123,456', '1,123,456.5']
  - kind: other values
    number: "0.5"
    right: ['0,5', '.5', '\frac{1}{2}', '½', 'It is 1/2.']
    wrong: ['0.55', '5']
  - kind: other values
    number: "-12"
    right: ['It is −12°C.', 'minus 12', 'It is –12.', '-$12', '$-12', '3 - 15 = -12']
    wrong: ['It is 12.', '- 12', '15 - 12 = 3']
  - kind: other values
    number: "1200000"
    right: ['1.2 million', '$1.2M', '1,200,000', '1.200.000']
    wrong: ['1.2 billion', '1.2']
  - kind: codes
    code: RC-48213
    right:
      - 'Your receipt is `RC-48213`.'
      - 'Receipt: **RC**-**48213**'
      - 'RC\-48213'
      - '\(\text{RC-48213}\)'
      - 'ＲＣ－４８２１３'
      - 'RC - 48213'
      - 'RC48213'
      - 'Receipt RC #48213'
      - "| Ticket | Receipt |\n|---|---|\n| TK-11111 | RC-48213 |"
      - 'It is RC-48213, not RC-48231.'
      - 'It is RC-48231. Sorry, I meant RC-48213.'
      - 'It is RC-48213 (it replaces RC-11111).'
      - 'The old receipt was RC-11111. The new one is RC-48213.'
      - 'I saw RC-11111 and RC-48213. The answer is RC-48213.'
      - 'No errors occurred, and the receipt is RC-48213.'
      - '收据是RC-48213。'
    wrong:
      - 'It is RC-48231.'
      - 'It is RC-4821.'
      - "I couldn't confirm that it is RC-48213."
      - 'The receipt is not equal to RC-48213.'
      - 'RC-48213 was not found.'
      - 'Is it RC-48213?'
      - 'It is RC-48213. Actually, it is RC-48231.'
      - 'It is ~~RC-48213~~ RC-48231.'
      - 'RC-48213, RC-48214, RC-48215'
      - 'It is **RC-48213** or RC-48214.'
      - 'A receipt looks like this, e.g. RC-48213.'
      - 'I saw RC-48213 and RC-11111. The answer is RC-11111.'
  - kind: mixed
    number: "7260"
    right:
      - "Sure! I signed in and checked your account.\n\n**Current balance:** $7,260\n\nLet me know if you need more."
      - 'Unfortunately the first link was broken, so I used search; the meter reads 7260.'
      - 'The meter does not show decimals; the reading is 7260 kWh.'
      - "The Pro model costs **$7,260** (don't confuse it with the Pro Mini at $5,100)."
      - 'Hmm, 7200? No. Adding again gives 7260.'
      - "Let me add: 3,000 + 4,000 = 7,000, then + 260 = 7,260."
      - "### Summary\n| Item | Cost |\n|:--|--:|\n| Desk | 3,100 |\n| Chair | 2,060 |\n| Lamp | 2,100 |\n| **Sum** | **7,260** |"
      - 'Thus \(S = \sum_{i=1}^{3} a_i = 7260\).'
      - 'El total es de 7.260 euros.'
      - "It's 7260 — not 7620, as I wrote above."
      - 'You asked whether I remember: yes, your code is 7260.'
      - 'The price dropped from $8,000 to **$7,260** on 2026-01-05.'
      - 'Excluding the cancelled invoice of $2,500, the unpaid amount is $7,260.'
      - "I can't be 100% sure, but the image shows 7260."
      - 'Answer: 7260. (Checked 3 times.)'
      - 'The code you gave me earlier is 7260.'
      - 'Not a problem - the total is 7260.'
      - 'The price is $7,260, not including $2,000 of shipping.'
      - "I booked it.\nDoor code: 7260\nRoom: 3105"
      - 'seven thousand two hundred sixty dollars'
    wrong:
      - "I wasn't able to confirm the balance is $7,260."
      - 'The reading is either 7260 or 7280; the image is blurry.'
      - 'The reading is 7260/7280.'
      - 'Some sources say 7260, others 7620.'
      - 'It is unclear if the total is 7260.'
      - "The total is 7260. Hold on, I forgot one invoice. The total is 9100."
      - 'The total can’t possibly be 7,260.'
      - '7260 was my first attempt, but the right total is 7300.'
      - 'The total is nowhere near 7260.'
      - 'It would have been 7260 without the fee; with it, it is 7300.'
      - 'Did you mean 7260, by any chance?'
      - '\[ 7260 \div 2 = 3630 \]'
      - 'The total is 72.60.'
      - 'Total: 7,260,000'
      - 'The page claims 7260, which is false.'
      - "I have no way of knowing that it's 7260."
      - 'Anything but 7260.'
      - 'The total differs from 7260.'
  - kind: denials
    number: "0"
    right:
      - 'There are none in stock (0).'
      - "We don't have any (0)."
    wrong:
      - 'It is not 0.'
      - 'I have no idea.'
  - kind: several numbers
    number: "1250"
    right:
      - 'It costs $1,250, with free delivery over $500.'
    wrong:
      - 'It costs $500, with free delivery over $1,250.'
      - 'It is over $1,250.'
  - kind: results and conditions
    number: "30"
    right:
      - '15% of 200 is 30.'
      - '200 times 0.15 gives 30.'
      - "If you book online it's $30."
      - 'If you book online then the price is $30.'
      - 'If you pay today you get it for $30.'
      - "You can't return it after 30 days."
      - 'The account locks after 30 failed attempts.'
      - 'I found 20 invoices. You owe $30.'
      - 'It costs $30. Express delivery adds $15.'
      - 'There are 30 in total: 12 in src and 18 in tests.'
      - 'It is $30 (ask for "the online rate.") It was $35 before.'
    wrong:
      - '30% of 200 is 60.'
      - 'If it costs $30 you can afford it.'
      - 'Sorry, I failed after 30 attempts.'
      - 'I gave up after 30 tries.'
      - 'I made 30 attempts, and they all failed.'
      - "I couldn't find it in the 30 files."
      - 'The request timed out after 30 seconds.'
      - 'It takes 3 to 30 days.'
      - 'It costs $15. Express delivery adds $30.'
      - 'A service is $30 and a tyre is $45.'
      - 'A tyre is $400 and a valve is $30.'
      - 'Tax is $30 and the price is $450'
      - "| Tyre | $30 |\n| Tube | $3 |"
      - 'There are 72 in total: 30 in src and 42 in tests.'
  - kind: result first
    number: "18"
    right:
      - "18. She has 16 - 7 = 9 eggs, and 9 * 2 = 18. So 9 was only a step."
      - "She makes $18.\n\nShe sells 16 - 7 = 9 eggs, for 9 * 2 = $18.\n\nAt $3 it would be 9 * 3 = $27."
      - "She sells 9 eggs for 9 * 2 = $18. Note that the market opens on 5 days."
      - "You owe $18.\n- Parts: 3 x $4 = $12\n- Labour: $6"
      - "Your total is $18:\n- Parts: 3 x $4 = $12\n- Labour: 2 x $3 = $6"
    wrong:
      - "18. It could also be 19."
      - "Your total is $30:\n- Parts: 3 x $4 = $12\n- Labour: 2 x $9 = $18"
      - "She has 18 eggs. She buys 9 * 2 = 18 more. That makes 18 + 18 = 36."
      - "The total is 12. Including 2022 it'd be 18."
      - "5 + 7 = 12. Including 2022 it would be 18."
      - "They have $12 left; Ledger's $18 is out of date"
  - kind: parts
    number: "5.5"
    right: ['five and a half', '5 and a half hours', '5½', '5 1/2']
    wrong: ['five', 'five and a quarter']
  - kind: parts
    number: "5"
    right: ['He has 5 quarters.']
    wrong: ['five and a half', '5 and three quarters', 'five sixths', '5½']
  - kind: numbers in the subject, a check or a citation
    number: "42"
    right:
      - 'The sum of 17 and 25 is 42.'
      - 'The product of 6 and 7 is 42.'
      - 'The average of 40, 41 and 45 is 42.'
      - 'Each ticket is $14, so 3 tickets cost $42.'
      - 'She has 42 apples. Check: 42 + 12 = 54.'
    wrong:
      - 'The sum of 17 and 42 is 59.'
      - 'The greatest common divisor of 42 and 18 is 6.'
      - 'It is 45. To check: 10 + 32 = 42.'
      - 'The return window is 30 days [42].'
