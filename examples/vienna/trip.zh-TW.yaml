# 維也納兩日遊：四位成員以固定格式的 JSON 回覆。
#   folkmoot run examples/vienna/trip.zh-TW.yaml --model google:gemini-3.5-flash-lite
name: 維也納
task: 請規劃維也納兩日遊，每天從 09:00 到 18:00。請使用繁體中文。

# 成員平等討論。若要改由主管指派工作，只需把這一行改成「speaker: supervisor」。
speaker: round_robin

memory:
  - 旅客不吃牛肉，小牛肉也不吃。
  - 旅客喜歡炸肉排（Schnitzel）。

agents:
  - name: 行程規劃師
    instructions: 每天安排最多三個景點，並預留午餐與交通的時間。若有關於景點的衝突，請修正。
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
              what: {type: string, description: 簡短說明。}

  - name: 美食顧問
    instructions: 為每天的午餐挑選景點附近的餐廳與餐點。若有關於餐點的衝突，請修正。
    output:
      type: object
      required: [meals]
      properties:
        meals: {type: array, maxItems: 2, items: *entry}

  - name: 交通顧問
    instructions: 說明如何從每個地點前往下一個地點。若有關於交通的衝突，請修正。
    output:
      type: object
      required: [journeys]
      properties:
        journeys: {type: array, maxItems: 8, items: *entry}

  - name: 審查員
    instructions: |
      列出其他成員最新方案中的衝突，例如時間重疊、交通時間不足，或餐點不符合旅客的偏好。
      只要還有衝突，itinerary 就留空。沒有衝突之後，再把景點、餐點與交通依時間順序整合到 itinerary。
    output:
      type: object
      required: [conflicts, itinerary]
      properties:
        conflicts: {type: array, maxItems: 5, items: {type: string}}
        itinerary: {type: array, maxItems: 16, items: *entry}

until:
  all:
    - {field: conflicts, equals: [], by: 審查員}
    - {field: itinerary, by: 審查員}
answer_by: 審查員
max_rounds: 3
budget: {tokens: 100000}
