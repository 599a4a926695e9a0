# yaml-language-server: $schema=../docs/job.schema.json
# tieout run jobs/wechat-bill.yaml --period 2026-03-01
name: wechat-bill
description: The shop's payments and refunds are those of the WeChat Pay trade bill.
period: { every: day, timezone: Asia/Shanghai }

mappings:
  # A trade status that is not in this table makes its row `invalid`.
  direction: mappings/wechat_direction.csv

sources:
  shop:
    path: ../fixtures/examples/wechat-bill/shop-{date}.parquet
    columns:
      number: number
      direction: { sql: CASE WHEN fen < 0 THEN 'out' ELSE 'in' END }
      amount: { from: fen, unit: minor, currency: CNY }
      at: at
  bill:
    # The bill of type ALL. Every cell starts with a backtick, and two lines of totals end the file.
    path: ../fixtures/examples/wechat-bill/bill-{date:%Y%m%d}.csv
    strip: "`"
    stop_at: ^总交易单数
    columns:
      # A refund has its own number. A revocation (REVOKED) is a second row with the number of its payment.
      number:
        sql: CASE "交易状态" WHEN 'REFUND' THEN "商户退款单号" ELSE "商户订单号" END
      direction: { from: 交易状态, map: direction }
      # Refunds and revocations have an order amount of 0.00, and their amount in the refund column.
      amount:
        sql: CASE "交易状态" WHEN 'SUCCESS' THEN "订单金额" ELSE -"申请退款金额" END
        currency: { from: 货币种类 }
      at: { from: 交易时间, timezone: Asia/Shanghai }
      paid: { from: 订单金额, currency: CNY }
      refunded: { from: 申请退款金额, currency: CNY }
    # A bill that was cut short, or edited, no longer agrees with its own totals.
    controls:
      rows: { under: 总交易单数 }
      totals:
        paid: { under: 订单总金额 }
        refunded: { under: 申请退款总金额 }

checks:
  trades:
    match:
      left: shop
      right: bill
      key: [number, direction]
      compare: [amount, at]
      tolerance: { at: 5s }
      # A trade in the last seconds of a day can be in the next day's file on one side.
      carry_forward: 1 day
