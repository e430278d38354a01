- task: A ferry leaves every 35 minutes from 06:00. When does the fifth one leave? Answer as HH:MM.
  expected: "08:20"
- task: Three shelves hold 14, 23 and 31 books. A quarter of all the books are lent out. How many stay?
  expected: 51
- task: The day before yesterday was a Saturday. What day is it tomorrow?
  expected: Tuesday
