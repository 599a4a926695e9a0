"""A DAG that triggers another with a past logical date."""

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG
from tieout_airflow import TieoutOperator

with DAG("parent"):
    TriggerDagRunOperator(
        task_id="trigger",
        trigger_dag_id="child",
        trigger_run_id="from_operator",
        logical_date="{{ data_interval_end }}",
    )

with DAG("child"):
    TieoutOperator(task_id="reconcile", job="daily.yaml")
