# Two days in Vienna, planned by four members who reply in typed JSON.
#   folkmoot run examples/vienna/trip.yaml --model google:gemini-3.5-flash-lite
name: vienna
task: Plan a two-day trip to Vienna, from 09:00 to 18:00 on each day.

# A discussion among equals. To put a supervisor in charge, change this one line to "speaker: supervisor".
speaker: round_robin

memory:
  - The traveller eats no beef, and that includes veal.
  - The traveller likes schnitzel.

agents:
  - name: planner
    instructions: Choose up to three sights a day, and leave time for lunch and travel. Mend any conflict about sights.
    output:
      type: object
      required: [sights]
      properties:
        sights:
          type: array
          maxItems: 6
          items: &entry
            type: object
            required: [day, start, end, what]
            properties:
              day: {type: integer, enum: [1, 2]}
              start: &time {type: string, pattern: "^((09|1[0-7]):[0-5][0-9]|18:00)$"}
              end: *time
              what: {type: string, description: In a few words.}

  - name: food adviser
    instructions: Choose a restaurant and a dish for each day's lunch, near the sights. Mend any conflict about meals.
    output:
      type: object
      required: [meals]
      properties:
        meals: {type: array, maxItems: 2, items: *entry}

  - name: transport adviser
    instructions: Say how to get from each place to the next. Mend any conflict about travel.
    output:
      type: object
      required: [journeys]
      properties:
        journeys: {type: array, maxItems: 8, items: *entry}

  - name: reviewer
    instructions: >
      List the conflicts in the others' latest plans, such as times that overlap, too little time to travel, or a
      meal against the traveller's preferences. While there are any, leave the itinerary empty. Once there are none,
      assemble the sights, meals and journeys into the itinerary, in order of time.
    output:
      type: object
      required: [conflicts, itinerary]
      properties:
        conflicts: {type: array, maxItems: 5, items: {type: string}}
        itinerary: {type: array, maxItems: 16, items: *entry}

until:
  all:
    - {field: conflicts, equals: [], by: reviewer}
    - {field: itinerary, by: reviewer}
answer_by: reviewer
max_rounds: 3
budget: {tokens: 100000}
